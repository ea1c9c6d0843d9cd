"""A task that a task file cannot describe, written as a class: put two cubes on a plate."""

import math

import numpy as np

from showharness import Action, Unit
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.tasks import BOX, Item, Receptacle, Task

HALF_SIZE_M = (0.015, 0.015, 0.015)
RED = Item("red cube", (0.85, 0.1, 0.1), BOX, HALF_SIZE_M, symmetry_degrees=90)
BLUE = Item("blue cube", (0.1, 0.3, 0.9), BOX, HALF_SIZE_M, symmetry_degrees=90)
PLATE = Receptacle("plate", (0.95, 0.95, 0.95), radius=0.08)
CARRY_HEIGHT_M = 0.08
RELEASE_HEIGHT_M = 0.02


class TwoCubes(Task):
    """The plate is in the middle of the table, with one cube on each side of it."""

    props = (RED, BLUE, PLATE)
    instruction = "Put both cubes on the plate."
    max_steps = 150

    def lay_out(self, rng: np.random.Generator) -> None:
        """Place the props. Draw only from `rng`, so that a seed always gives the same layout."""
        self.world.place(PLATE, (0, 0))
        for cube, y in ((RED, 0.15), (BLUE, -0.15)):
            x = rng.uniform(-0.08, 0.08)
            yaw = math.radians(rng.uniform(0, 15))
            self.world.place(cube, (x, y), yaw)

    def succeeded(self) -> bool:
        return self._on_plate(RED) and self._on_plate(BLUE)

    def script(self, step: StepSize) -> Action:
        """Return the expert's next action. This method is optional: only the expert needs it."""
        (hand,) = self.hands
        if self.succeeded():
            return (Unit.DONE,)
        # The red cube goes first. Each cube has its own place on the plate.
        cube, goal_x = (BLUE, -0.03) if self._on_plate(RED) else (RED, 0.03)
        if not hand.holds(cube):
            return (hand.pick(cube, step),)
        # `slide`, `rise` and `lower` return None when their move is complete.
        slide = hand.slide(np.array([goal_x, 0, 0]) - self.world.position(cube), step)
        if slide:
            return (hand.rise(CARRY_HEIGHT_M) or slide,)
        return (hand.lower(RELEASE_HEIGHT_M, step) or Unit.RELEASE,)

    def _on_plate(self, cube: Item) -> bool:
        """Return whether the cube touches the plate, and the gripper has let go of it."""
        return PLATE.name in self.world.touching(cube) and not self.hands[0].touches(cube)
