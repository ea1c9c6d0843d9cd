"""Pass a bar from the left arm to the right one, which cannot reach where it starts."""

import math

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_M, Hand
from showharness.sim.tabletop.props import BAR
from showharness.sim.tabletop.tasks.base import LIFTED_M, Task
from showharness.units import Action, Unit

GRIP_M = 0.07
"""Each hand takes the bar this far from its middle."""
WAIT_M = 0.14
"""An idle hand waits at this height, above a carried bar."""


class Handover(Task):
    arms = 2
    item = BAR
    props = (BAR,)
    max_steps = 100
    instruction = "Hand the orange bar from the left arm to the right arm."

    def lay_out(self, rng: np.random.Generator) -> None:
        spot = rng.uniform((-0.13, 0.11), (0.13, 0.16))
        self.world.place(BAR, spot, math.radians(rng.uniform(-10, 10)))

    def succeeded(self) -> bool:
        left, right = self.hands
        underside = self.world.position(BAR)[2] - BAR.half[2]
        return right.holds(BAR) and not left.touches(BAR) and bool(underside >= LIFTED_M)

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
            if self.succeeded() and not left.rise(WAIT_M):
                return Unit.DONE, Unit.DONE
            low = self.world.position(BAR)[2] - BAR.half[2] < LIFTED_M
            return _wait(left), Unit.MV_UP if low else Unit.STILL
        if left.holds(BAR):
            if carry := self._present(step):
                return carry, _wait(right)
            return Unit.STILL, right.pick(BAR, step, self._grip(-1))
        if self._grip(-1)[1] < right.arm.spec.workspace.high[1] - step.metres:
            return _wait(left), right.pick(BAR, step, self._grip(-1))
        return left.pick(BAR, step, self._grip(1)), _wait(right)

    def _present(self, step: StepSize) -> Unit | None:
        """Carry the bar to the middle of the table, level and low enough to be taken from above."""
        left = self.hands[0]
        return (
            left.rise(CARRY_M)
            or left.turn(step)
            or left.lower(CARRY_M + step.metres / 2, step)
            or left.slide(-self.world.position(BAR), step, slack=0.005)
        )

    def _grip(self, side: int) -> Vector:
        """Where to take the bar: +1 is its left end, -1 its right."""
        length: Vector = self.world.axes(BAR)[1]
        return self.world.position(BAR) + math.copysign(GRIP_M, side * length[1]) * length


def _wait(hand: Hand) -> Unit:
    return Unit.RELEASE if hand.tool.closed else hand.rise(WAIT_M) or Unit.STILL
