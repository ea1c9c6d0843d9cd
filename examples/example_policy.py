"""A policy with no model: it finds a red object in the wrist picture, and lifts it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from showharness import Decision, Observation, Unit

GRIP_HEIGHT_M = 0.035
LIFT_HEIGHT_M = 0.1
TOLERANCE_M = 0.013
"""How far the gripper may be off centre. Below half a 2 cm step, it could go back and forth."""


class LiftRed:
    """Moves above the red object, goes down, grasps it and lifts it."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        """Return one decision for each observation. A decision has one unit for each arm."""
        return [Decision((self._choose(observation),)) for observation in batch]

    def _choose(self, observation: Observation) -> Unit:
        (arm,) = observation.arm_states
        height = arm.pose[2]
        if arm.holding:
            return Unit.MV_UP if height < LIFT_HEIGHT_M else Unit.DONE
        if arm.gripper_closed:  # the grasp missed
            return Unit.RELEASE

        offset = red_offset(observation.images["wrist"], height)
        if offset is None:  # from higher up, the camera sees more of the table
            return Unit.MV_UP
        forward, left = offset
        if abs(forward) > max(abs(left), TOLERANCE_M):
            return Unit.MV_FWD if forward > 0 else Unit.MV_BACK
        if abs(left) > TOLERANCE_M:
            return Unit.MV_LEFT if left > 0 else Unit.MV_RIGHT
        return Unit.MV_DOWN if height > GRIP_HEIGHT_M else Unit.GRASP


def red_offset(picture: NDArray[np.uint8], height: float) -> tuple[float, float] | None:
    """Return how far forward and left of the gripper the red pixels are, or None if there are none.

    The result and the gripper's `height` are in metres. The numbers fit sim-franka's wrist camera.
    """
    red, green, _ = np.moveaxis(picture.astype(int), -1, 0)
    rows, columns = np.nonzero(red > 3 * green + 20)
    if not len(rows):
        return None
    # The centre of the red pixels, from (0, 0) at the top left to (1, 1).
    row = rows.mean() / len(picture)
    column = columns.mean() / len(picture)
    view_width = 0.11 + 2 * height  # the metres of table that the picture spans
    forward = (0.64 - row) * view_width - 0.058
    left = (0.5 - column) * view_width
    return forward, left
