"""The description of a simulated rig, as its TOML file gives it. Lengths are in metres."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from showharness.interpreters.limits import Workspace
from showharness.types import Setup

Point = tuple[float, float, float]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,31}$")]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class CameraSpec(_Table):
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


class ArmSpec(_Table):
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


class SimSpec(_Table):
    version: Literal[1]
    scene_camera: CameraSpec
    arms: dict[Name, ArmSpec] = Field(min_length=1, max_length=2)

    @field_validator("arms")
    @classmethod
    def _left_first(cls, arms: dict[str, ArmSpec]) -> dict[str, ArmSpec]:
        if len(arms) == 1:
            return arms
        if arms.keys() != {"left", "right"}:
            raise ValueError("two arms must be named left and right")
        return dict(sorted(arms.items()))

    def wrist_camera(self, arm: str) -> str:
        return "wrist" if len(self.arms) == 1 else f"wrist_{arm}"

    @property
    def setup(self) -> Setup:
        return Setup(len(self.arms), ("scene", *map(self.wrist_camera, self.arms)))
