"""A policy with no model: it steers to what is red in the wrist picture, and lifts it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from showharness import Decision, Observation, Unit

GRIP_HEIGHT, LIFT_HEIGHT, TOLERANCE = 0.035, 0.1, 0.013


class LiftRed:
    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision((self._choose(observation),)) for observation in batch]

    def _choose(self, observation: Observation) -> Unit:
        (arm,) = observation.arm_states
        height = arm.pose[2]
        if arm.holding:
            return Unit.MV_UP if height < LIFT_HEIGHT else Unit.DONE
        if arm.gripper_closed:
            return Unit.RELEASE
        if (offset := red_offset(observation.images["wrist"], height)) is None:
            return Unit.MV_UP
        forward, left = offset
        if abs(forward) > max(abs(left), TOLERANCE):
            return Unit.MV_FWD if forward > 0 else Unit.MV_BACK
        if abs(left) > TOLERANCE:
            return Unit.MV_LEFT if left > 0 else Unit.MV_RIGHT
        return Unit.MV_DOWN if height > GRIP_HEIGHT else Unit.GRASP


def red_offset(picture: NDArray[np.uint8], height: float) -> tuple[float, float] | None:
    """Metres forward and left from the tool point. The numbers fit sim-franka's wrist camera."""
    red, green, _ = np.moveaxis(picture.astype(int), -1, 0)
    rows, columns = np.nonzero(red > 3 * green + 20)
    if not len(rows):
        return None
    view_width = 0.11 + 2 * height
    row, column = rows.mean() / len(picture), columns.mean() / len(picture)
    return (0.64 - row) * view_width - 0.058, (0.5 - column) * view_width
