"""Pick something up."""

import math
from typing import ClassVar

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_M
from showharness.sim.tabletop.props import CUBE, STICK
from showharness.sim.tabletop.tasks.base import LIFTED_M, Task
from showharness.units import Action, Unit

REACH_M = 0.08
"""The item lies this close to the middle, on each axis."""


class Lift(Task):
    item = CUBE
    props = (CUBE,)
    max_steps = 50
    instruction = "Lift the red cube."

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(self.item, rng.uniform(-REACH_M, REACH_M, 2), math.radians(self.yaw(rng)))

    def yaw(self, rng: np.random.Generator) -> float:
        return rng.uniform(-15, 15)

    def succeeded(self) -> bool:
        underside = self.world.position(self.item)[2] - self.item.half[2]
        return self.hands[0].holds(self.item) and bool(underside >= LIFTED_M)

    def subtask(self) -> str:
        return "raise it" if self.hands[0].holds(self.item) else f"take the {self.item.name}"

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if not hand.holds(self.item):
            return (hand.pick(self.item, step),)
        return (hand.rise(CARRY_M) or (Unit.DONE if self.succeeded() else Unit.MV_UP),)


class LiftStick(Lift):
    """The stick is longer than the fingers open, so they must turn to take it across."""

    item = STICK
    props = (STICK,)
    max_steps = 60
    instruction = "Lift the orange stick."
    angles: ClassVar[tuple[int, ...]] = (0, 45)
    """Degrees counterclockwise from pointing forward."""

    def yaw(self, rng: np.random.Generator) -> float:
        return 90 + self.angles[rng.integers(len(self.angles))] + rng.uniform(-5, 5)

    def script(self, step: StepSize) -> Action:
        """Get above it first: once the wrist has turned, so has its camera's left and right."""
        (hand,) = self.hands
        above = not (hand.tool.closed or hand.rise(CARRY_M))
        slide = hand.slide(self.world.position(STICK) - hand.tool.position, step)
        return (slide,) if above and slide else super().script(step)


class LiftStickAcross(LiftStick):
    angles = (90,)
