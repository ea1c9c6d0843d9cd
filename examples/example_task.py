"""A task class, for what a task file cannot say: two cubes must both be put on the plate."""

import math

import numpy as np

from showharness import Action, Unit
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.tasks import BOX, Item, Receptacle, Task

HALF = (0.015, 0.015, 0.015)
RED = Item("red cube", (0.85, 0.1, 0.1), BOX, HALF, symmetry_degrees=90)
BLUE = Item("blue cube", (0.1, 0.3, 0.9), BOX, HALF, symmetry_degrees=90)
PLATE = Receptacle("plate", (0.95, 0.95, 0.95), radius=0.08)
CARRY_HEIGHT = 0.08


class TwoCubes(Task):
    props = (RED, BLUE, PLATE)
    instruction = "Put both cubes on the plate."
    max_steps = 150

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(PLATE, (0, 0))
        for cube, y in ((RED, 0.15), (BLUE, -0.15)):
            self.world.place(cube, (rng.uniform(-0.08, 0.08), y), math.radians(rng.uniform(0, 15)))

    def succeeded(self) -> bool:
        return self._on_plate(RED) and self._on_plate(BLUE)

    def script(self, step: StepSize) -> Action:
        """The expert. Without this method, everything works but `collect` and `dagger`."""
        (hand,) = self.hands
        if self.succeeded():
            return (Unit.DONE,)
        cube, x = (BLUE, -0.03) if self._on_plate(RED) else (RED, 0.03)
        if not hand.holds(cube):
            return (hand.pick(cube, step),)
        if slide := hand.slide(np.array([x, 0, 0]) - self.world.position(cube), step):
            return (hand.rise(CARRY_HEIGHT) or slide,)
        return (hand.lower(0.02, step) or Unit.RELEASE,)

    def _on_plate(self, cube: Item) -> bool:
        return PLATE.name in self.world.touching(cube) and not self.hands[0].touches(cube)
