"""The description of a simulated rig, as its TOML file gives it. Lengths are in metres."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from showharness.interpreters.limits import Workspace
from showharness.interpreters.tables import Name, Point, Table, left_first
from showharness.types import Setup

BUILT_IN_ARMS = ("franka", "piper")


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

    def with_models_in(self, folder: Path) -> Self:
        """An MJCF's path is relative to the rig file."""

        def located(arm: ArmSpec) -> ArmSpec:
            built_in = arm.model.lower() in BUILT_IN_ARMS
            model = arm.model.lower() if built_in else str(folder / Path(arm.model).expanduser())
            return arm.model_copy(update={"model": model})

        return self.model_copy(update={"arms": {n: located(a) for n, a in self.arms.items()}})

    def wrist_camera(self, arm: str) -> str:
        return "wrist" if len(self.arms) == 1 else f"wrist_{arm}"

    @property
    def setup(self) -> Setup:
        return Setup(len(self.arms), ("scene", *map(self.wrist_camera, self.arms)))
