"""What a Meta-World expert can see, and the skills that all experts share.

An expert is a scripted policy that reads the true state of the scene. It returns the next unit,
which is one discrete action, such as `MV_UP`. "The tool" is the point between the fingertips.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from showharness import ArmState, Unit
from showharness.interpreters.simulator import units_toward

Vector = NDArray[np.float64]
HEADING = math.pi / 2
"""The direction of `MV_FWD`, in radians about z. Forward is +y, and right is +x."""
TOLERANCE_STEPS = 0.55
"""A position error smaller than this many steps is not corrected.

The value is over half a step, so that no correction overshoots and has to be undone. It is only
just over half, because the puck slips from fingers that are 15 mm off its centre.
"""
MIN_TOOL_HEIGHT_M = 0.01
"""The lowest height to aim at. The table stops the tool point a little below it."""
EXTRA_TOLERANCE_PER_HEIGHT = 0.25
"""The extra horizontal tolerance of a descent, in metres for each metre above the hover height."""
HOLDING_DISTANCE_M = 0.04
"""`holds_at` is true if the gripper holds something and the tool is this close to the point."""


def offset(point: Vector, x: float = 0, y: float = 0, z: float = 0) -> Vector:
    """Return `point` moved by x, y and z, in metres."""
    return np.asarray(point + np.array([x, y, z]))


@dataclass(frozen=True)
class ExpertScene:
    """The true state of the scene, with the skills that choose a unit from it.

    A skill moves nothing itself. It returns the next unit, or None when it is finished.
    So `a or b or c` means "do skill a until it is finished, then b, then c".

    Lengths are in metres, in Meta-World's world frame. Many skills take `axes`, such as "xy",
    which names the axes to look at, and `slack`, which is extra tolerance.
    """

    arm: ArmState
    step_m: float
    """The length of one move."""
    item: Vector
    """The point that Meta-World reports for the task's object or handle."""
    second_item: Vector
    """The position of the task's second object, such as the thermos, if it has one."""
    goal: Vector
    """The position at which Meta-World wants the item, or the tool in a reaching task."""

    @property
    def tool(self) -> Vector:
        """The position of the point between the fingertips."""
        return np.array(self.arm.pose[:3])

    def distance_to(self, point: Vector, axes: str = "xyz") -> float:
        """Return the tool's largest distance from a point along any one of `axes`."""
        return float(np.abs(_keep_axes(point - self.tool, axes)).max())

    def holds_at(self, point: Vector) -> bool:
        """Return whether the gripper holds something, and is near this point."""
        return self.arm.holding and self.distance_to(point) < HOLDING_DISTANCE_M

    def close_gripper(self) -> Unit | None:
        """Close the gripper, unless it is closed."""
        return None if self.arm.gripper_closed else Unit.GRASP

    def open_gripper(self) -> Unit | None:
        """Open the gripper, unless it is open."""
        return Unit.RELEASE if self.arm.gripper_closed else None

    def rise_to(self, height: float) -> Unit | None:
        """Move up until the tool is at `height` or above."""
        return Unit.MV_UP if self.tool[2] < height else None

    def move_to(self, point: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        """Move the tool toward a point."""
        return self.reduce_error(point - self.tool, axes, slack)

    def carry_to(self, point: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        """Move the held item toward a point."""
        return self.reduce_error(point - self.item, axes, slack)

    def reduce_error(self, error: Vector, axes: str = "xyz", slack: float = 0) -> Unit | None:
        """Move along the axis with the largest `error`, which is the goal minus the position."""
        tolerance = TOLERANCE_STEPS * self.step_m + slack
        units = units_toward(_keep_axes(error, axes), tolerance, HEADING)
        return units[0] if units else None

    def descend_to(
        self, point: Vector, hover_height: float = 0.05, slack: float = 0, low_radius: float = 0.035
    ) -> Unit | None:
        """Move the tool over a point, and then down to it.

        Args:
            point: Where the tool must end.
            hover_height: How far above the point the tool stays on its way there.
            slack: Extra horizontal tolerance.
            low_radius: Within this horizontal distance, the tool may move sideways without rising
                to `hover_height` first.
        """
        point = np.maximum(point, (-np.inf, -np.inf, MIN_TOOL_HEIGHT_M))
        height_above_point = self.tool[2] - point[2]
        # Allow a larger error while the tool is high, because a policy that imitates this expert
        # cannot see an error of a few millimetres from that height.
        slack += EXTRA_TOLERANCE_PER_HEIGHT * max(0, height_above_point - hover_height)
        slide = self.move_to(point, "xy", slack)
        if slide and self.distance_to(point, "xy") > low_radius:
            return self.rise_to(point[2] + hover_height - self.step_m) or slide
        return slide or self.move_to(point, "z")

    def pick(self, point: Vector, hover_height: float = 0.05) -> Unit | None:
        """Grasp the item at a point: open the gripper, come down from above, and close it."""
        if self.holds_at(point):
            return None
        return self.open_gripper() or self.descend_to(point, hover_height) or Unit.GRASP


def _keep_axes(vector: Vector, axes: str) -> Vector:
    """Return the vector with zero on each axis that `axes` does not name."""
    return np.where([axis in axes for axis in "xyz"], vector, 0.0)
