"""The keys of a simulated rig's TOML file. Positions are in metres, in the world frame."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from showharness.config import Name, Point, StrictConfig, left_first, parse_toml
from showharness.errors import ShowHarnessError, one_line
from showharness.interpreters.limits import Workspace
from showharness.text import read_text

BUILT_IN_ARMS = ("franka", "piper")
BUILT_IN_RIGS = {
    path.stem: path for path in sorted((Path(__file__).parent / "rigs").glob("*.toml"))
}
"""The file of each rig that `--rig` takes by name."""


class CameraSpec(StrictConfig):
    """The scene camera. The horizontal direction in which it looks defines "forward"."""

    position: Point
    look_at: Point
    """The point at the centre of the picture."""
    fovy_degrees: float = Field(default=50, gt=5, lt=150)
    """The vertical field of view."""

    @model_validator(mode="after")
    def _check_heading(self) -> Self:
        if math.dist(self.position[:2], self.look_at[:2]) < 1e-3:
            raise ValueError("look_at must not be straight below position: it defines forward")
        return self

    @property
    def heading(self) -> float:
        """The direction in which the camera looks, in radians about z from the x axis."""
        return math.atan2(self.look_at[1] - self.position[1], self.look_at[0] - self.position[0])


class ArmSpec(StrictConfig):
    """One simulated arm: its model, where it stands, and where it may move."""

    model: str
    """`franka`, `piper`, or the path of an MJCF file, relative to the rig file."""
    base: Point
    """The position of the arm's base."""
    yaw_degrees: float = 0
    """The direction that the base faces, about z from the x axis."""
    home: Point
    """Where the tool point starts, pointing down."""
    workspace: Workspace
    """The box that the tool point must stay in."""

    @model_validator(mode="after")
    def _check_home(self) -> Self:
        for low, home, high in zip(self.workspace.low, self.home, self.workspace.high, strict=True):
            if not low <= home <= high:
                raise ValueError("home must be inside the workspace")
        return self


class SimSpec(StrictConfig):
    """A whole simulated rig: a scene camera, and one or two arms."""

    version: Literal[1]
    scene_camera: CameraSpec
    arms: Annotated[
        dict[Name, ArmSpec], Field(min_length=1, max_length=2), AfterValidator(left_first)
    ]

    @classmethod
    def read(cls, rig: str | Path) -> Self:
        """Read a built-in rig by its name, or a rig file by its path."""
        path = BUILT_IN_RIGS.get(str(rig), Path(rig))
        try:
            spec = cls.model_validate(parse_toml(read_text(path)))
            return spec._with_resolved_models(path.parent)
        except ValueError as error:
            raise ShowHarnessError(
                f"The rig file {path} is not valid: {one_line(error)}. For an example of a "
                f"simulated rig, see {BUILT_IN_RIGS['sim-franka']}. For a real rig, "
                "`showharness rig init` writes a file to start from."
            ) from error

    def _with_resolved_models(self, folder: Path) -> Self:
        """Return a copy in which each model is a built-in name or a path joined to `folder`."""
        arms = {}
        for name, arm in self.arms.items():
            if arm.model.lower() in BUILT_IN_ARMS:
                model = arm.model.lower()
            else:
                model = str(folder / Path(arm.model).expanduser())
            arms[name] = arm.model_copy(update={"model": model})
        return self.model_copy(update={"arms": arms})

    @property
    def cameras(self) -> dict[str, str]:
        """A map from each camera's name in datasets to its name in the MuJoCo model."""
        cameras = {"scene": "scene"}
        for arm in self.arms:
            name = "wrist" if len(self.arms) == 1 else f"wrist_{arm}"
            cameras[name] = f"{arm}/wrist"
        return cameras
