"""Pick up a cube."""

import math

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.sim.hand import CARRY_M
from showharness.interpreters.sim.props import CUBE
from showharness.interpreters.sim.tasks.base import LIFTED_M, Task
from showharness.units import Action, Unit


class Lift(Task):
    props = (CUBE,)
    max_steps = 50
    instruction = "Lift the red cube."

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(CUBE, rng.uniform(-0.08, 0.08, 2), math.radians(rng.uniform(-15, 15)))

    def succeeded(self) -> bool:
        underside = self.world.position(CUBE)[2] - CUBE.half[2]
        return self.hands[0].holds(CUBE) and bool(underside >= LIFTED_M)

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if not hand.holds(CUBE):
            return (hand.pick(CUBE, step),)
        return (hand.rise(CARRY_M) or (Unit.DONE if self.succeeded() else Unit.MV_UP),)
