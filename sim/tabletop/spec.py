"""The description of a simulated rig, as its TOML file gives it. Lengths are in metres."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.limits import Workspace
from showharness.tables import Name, Point, Table, left_first
from showharness.text import read_text

BUILT_IN_ARMS = ("franka", "piper")
BUILT_IN_RIGS = {
    path.stem: path for path in sorted((Path(__file__).parent / "rigs").glob("*.toml"))
}


class CameraSpec(Table):
    position: Point
    look_at: Point
    fovy_degrees: float = Field(default=50, gt=5, lt=150)

    @model_validator(mode="after")
    def _has_heading(self) -> Self:
        if math.dist(self.position[:2], self.look_at[:2]) < 1e-3:
            raise ValueError("look_at must not be straight below position: it defines forward")
        return self

    @property
    def heading(self) -> float:
        return math.atan2(self.look_at[1] - self.position[1], self.look_at[0] - self.position[0])


class ArmSpec(Table):
    model: str
    """`franka`, `piper`, or the path of an MJCF file."""
    base: Point
    yaw_degrees: float = 0
    home: Point
    workspace: Workspace

    @model_validator(mode="after")
    def _starts_inside(self) -> Self:
        box = zip(self.workspace.low, self.home, self.workspace.high, strict=True)
        if not all(low <= at <= high for low, at, high in box):
            raise ValueError("home must be inside the workspace")
        return self


class SimSpec(Table):
    version: Literal[1]
    scene_camera: CameraSpec
    arms: Annotated[
        dict[Name, ArmSpec], Field(min_length=1, max_length=2), AfterValidator(left_first)
    ]

    @classmethod
    def read(cls, rig: str | Path) -> Self:
        """A built-in rig by its name, or a rig file."""
        path = BUILT_IN_RIGS.get(str(rig), Path(rig))
        try:
            return cls.model_validate(tomllib.loads(read_text(path)))._with_models_in(path.parent)
        except ValueError as error:
            raise ShowHarnessError(
                f"The rig file {path} is not valid: {reason(error)}. docs/simulation.md has the "
                "keys of a simulated rig, and docs/rigs.md of a real one."
            ) from error

    def _with_models_in(self, folder: Path) -> Self:
        """An MJCF's path is relative to the rig file."""

        def located(arm: ArmSpec) -> ArmSpec:
            built_in = arm.model.lower() in BUILT_IN_ARMS
            model = arm.model.lower() if built_in else str(folder / Path(arm.model).expanduser())
            return arm.model_copy(update={"model": model})

        return self.model_copy(update={"arms": {n: located(a) for n, a in self.arms.items()}})

    @property
    def cameras(self) -> dict[str, str]:
        """From each camera's name in a dataset to its name in the MuJoCo model."""
        one_arm = len(self.arms) == 1
        wrists = {"wrist" if one_arm else f"wrist_{arm}": f"{arm}/wrist" for arm in self.arms}
        return {"scene": "scene"} | wrists
