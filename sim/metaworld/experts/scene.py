"""What an expert knows, and the skills that all of them use. Lengths are in metres."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from showharness import ArmState, Unit
from showharness.interpreters.simulator import units_toward

Vector = NDArray[np.float64]
HEADING = math.pi / 2
"""Forward is +y, away from the robot, and right is +x."""
ALIGNED = 0.55
"""Close enough, in steps. It is over a half, so that a correction never has to be taken back.

It is only just over, as the puck slips from fingers that are 15 mm off its middle.
"""
LOWEST = 0.01
"""The table stops the tool point a little below this."""


def at(point: Vector, x: float = 0, y: float = 0, z: float = 0) -> Vector:
    """A point near another."""
    return np.asarray(point + np.array([x, y, z]))


@dataclass(frozen=True)
class Scene:
    """Each skill gives the next unit, or None once its work is done, so they chain with `or`."""

    arm: ArmState
    step: float
    item: Vector
    """The object or the handle, at the point that Meta-World reports."""
    second: Vector
    goal: Vector

    @property
    def tool(self) -> Vector:
        return np.array(self.arm.pose[:3])

    def gap(self, point: Vector, axes: str = "xyz") -> float:
        """How far the tool is from a point, on the worst of some axes."""
        return float(np.abs(_only(axes, point - self.tool)).max())

    def close(self) -> Unit | None:
        return None if self.arm.gripper_closed else Unit.GRASP

    def open(self) -> Unit | None:
        return Unit.RELEASE if self.arm.gripper_closed else None

    def rise(self, height: float) -> Unit | None:
        return Unit.MV_UP if self.tool[2] < height else None

    def move(self, point: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        """Close the largest gap between the tool and a point, on some axes."""
        return self.shift(point - self.tool, axes, slack)

    def carry(self, point: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        """As `move`, for the item that is held."""
        return self.shift(point - self.item, axes, slack)

    def shift(self, error: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        units = units_toward(_only(axes, error), ALIGNED * self.step + slack, HEADING)
        return next(iter(units), None)

    def land(
        self, point: Vector, clear: float = 0.05, slack: float = 0, near: float = 0.035
    ) -> Unit | None:
        """Come down on a point. Further than `near` from it, stay `clear` above it.

        High up, the aim may be rougher, as a camera there cannot judge millimetres.
        """
        point = np.maximum(point, (-np.inf, -np.inf, LOWEST))
        above = self.tool[2] - point[2]
        slide = self.move(point, "xy", slack + 0.25 * max(0, above - clear))
        if slide and self.gap(point, "xy") > near:
            return self.rise(point[2] + clear - self.step) or slide
        return slide or self.move(point, "z")

    def holds(self, point: Vector, within: float = 0.04) -> bool:
        return self.arm.holding and self.gap(point) < within

    def pick(self, point: Vector, clear: float = 0.05) -> Unit | None:
        """Grip the item at a point, from above."""
        if self.holds(point):
            return None
        return self.open() or self.land(point, clear) or Unit.GRASP


def _only(axes: str, error: Vector) -> Vector:
    return error * [axis in axes for axis in "xyz"]
