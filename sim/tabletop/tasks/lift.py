"""The tasks `lift`, `lift-stick` and `lift-stick-90`: pick up one item.

The scripted expert chooses units (discrete actions, such as `MV_UP`) with the skills of `Hand`.
Each skill returns the next unit, or None when it is finished. So `a or b or c` means "do a until
it is finished, then b, then c", and `if hand.rise(height)` means "if the tool is still too low".
"""

import math
from typing import ClassVar

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M
from showharness.sim.tabletop.props import CUBE, STICK
from showharness.sim.tabletop.tasks.base import LIFTED_HEIGHT_M, Task
from showharness.units import Action, Unit

LAYOUT_RANGE_M = 0.08
"""The item lies at most this far from the origin, along x and along y."""


class LiftTask(Task):
    """Grasp a cube and hold it above the table."""

    item = CUBE
    props = (CUBE,)
    max_steps = 50
    instruction = "Lift the red cube."

    def lay_out(self, rng: np.random.Generator) -> None:
        xy = rng.uniform(-LAYOUT_RANGE_M, LAYOUT_RANGE_M, 2)
        self.world.place(self.item, xy, math.radians(self.sample_yaw_degrees(rng)))

    def sample_yaw_degrees(self, rng: np.random.Generator) -> float:
        """Return a random rotation of the item about z."""
        return rng.uniform(-15, 15)

    def succeeded(self) -> bool:
        underside = self.world.position(self.item)[2] - self.item.half[2]
        return self.hands[0].holds(self.item) and bool(underside >= LIFTED_HEIGHT_M)

    def subtask(self) -> str:
        return "raise it" if self.hands[0].holds(self.item) else f"take the {self.item.name}"

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if not hand.holds(self.item):
            return (hand.pick(self.item, step),)
        if hand.rise(CARRY_HEIGHT_M) or not self.succeeded():
            return (Unit.MV_UP,)
        return (Unit.DONE,)


class LiftStickTask(LiftTask):
    """Lift a stick that is longer than the gripper opens, so the wrist must turn to match it."""

    item = STICK
    props = (STICK,)
    max_steps = 60
    instruction = "Lift the orange stick."
    angles_degrees: ClassVar[tuple[int, ...]] = (0, 45)
    """The directions in which the stick may lie, counterclockwise from forward."""

    def sample_yaw_degrees(self, rng: np.random.Generator) -> float:
        angle = self.angles_degrees[rng.integers(len(self.angles_degrees))]
        return 90 + angle + rng.uniform(-5, 5)  # the stick's long axis is y, so 90 is forward

    def script(self, step: StepSize) -> Action:
        """Move over the stick before turning, because a turn also rotates the wrist picture."""
        (hand,) = self.hands
        open_and_high = not hand.tool.closed and not hand.rise(CARRY_HEIGHT_M)
        slide = hand.slide(self.world.position(STICK) - hand.tool.position, step)
        if open_and_high and slide:
            return (slide,)
        return super().script(step)


class LiftStickAcrossTask(LiftStickTask):
    """Lift a stick that lies from left to right. This cannot be done without turning the wrist."""

    angles_degrees = (90,)
