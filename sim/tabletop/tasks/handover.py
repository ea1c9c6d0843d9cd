"""The task `handover`, for two arms.

The scripted expert chooses units (discrete actions, such as `MV_UP`) with the skills of `Hand`.
Each skill returns the next unit, or None when it is finished. So `a or b or c` means "do a until
it is finished, then b, then c", and `if hand.rise(height)` means "if the tool is still too low".
"""

import math

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M, Hand
from showharness.sim.tabletop.props import BAR
from showharness.sim.tabletop.tasks.base import LIFTED_HEIGHT_M, Task
from showharness.units import Action, Unit

GRIP_OFFSET_M = 0.07
"""Each hand grips the bar this far from its middle."""
WAIT_HEIGHT_M = 0.14
"""An idle hand waits at this height, which is above a carried bar."""
LEFT_END, RIGHT_END = 1, -1
"""The sign of y at each end of the bar."""


class HandoverTask(Task):
    """Pass a bar from the left arm to the right arm, which cannot reach where the bar starts."""

    arms = 2
    item = BAR
    props = (BAR,)
    max_steps = 100
    instruction = "Hand the orange bar from the left arm to the right arm."

    def lay_out(self, rng: np.random.Generator) -> None:
        xy = rng.uniform((-0.13, 0.11), (0.13, 0.16))  # metres, on the left arm's side
        self.world.place(BAR, xy, math.radians(rng.uniform(-10, 10)))

    def succeeded(self) -> bool:
        left, right = self.hands
        return right.holds(BAR) and not left.touches(BAR) and self._bar_is_lifted()

    def subtask(self) -> str:
        left, right = self.hands
        if right.holds(BAR):
            return "leave it with the right arm"
        return "pass it across" if left.holds(BAR) else f"take the {BAR.name}"

    def script(self, step: StepSize) -> Action:
        left, right = self.hands
        if right.holds(BAR):
            if left.tool.closed:
                return Unit.RELEASE, Unit.STILL
            if self.succeeded() and not left.rise(WAIT_HEIGHT_M):
                return Unit.DONE, Unit.DONE
            right_unit = Unit.STILL if self._bar_is_lifted() else Unit.MV_UP
            return _wait(left), right_unit

        right_grip = self._grip_point(RIGHT_END)
        if left.holds(BAR):
            carry = self._carry_to_middle(step)
            if carry:
                return carry, _wait(right)
            return Unit.STILL, right.pick(BAR, step, right_grip)

        # If the bar was dropped where the right arm can reach it, that arm takes it directly.
        if right_grip[1] < right.arm.spec.workspace.high[1] - step.metres:
            return _wait(left), right.pick(BAR, step, right_grip)
        return left.pick(BAR, step, self._grip_point(LEFT_END)), _wait(right)

    def _bar_is_lifted(self) -> bool:
        underside = self.world.position(BAR)[2] - BAR.half[2]
        return bool(underside >= LIFTED_HEIGHT_M)

    def _carry_to_middle(self, step: StepSize) -> Unit | None:
        """Carry the bar to the middle of the table, level, and low enough for the right arm."""
        left = self.hands[0]
        return (
            left.rise(CARRY_HEIGHT_M)
            or left.turn(step)
            or left.lower(CARRY_HEIGHT_M + step.metres / 2, step)
            or left.slide(-self.world.position(BAR), step, slack=0.005)
        )

    def _grip_point(self, end: int) -> Vector:
        """Return where to grip the bar at `LEFT_END` or `RIGHT_END`, in the world frame."""
        long_axis: Vector = self.world.axes(BAR)[1]
        distance = math.copysign(GRIP_OFFSET_M, end * long_axis[1])
        return self.world.position(BAR) + distance * long_axis


def _wait(hand: Hand) -> Unit:
    """Open the gripper, rise out of the other arm's way, and keep still."""
    if hand.tool.closed:
        return Unit.RELEASE
    return hand.rise(WAIT_HEIGHT_M) or Unit.STILL
