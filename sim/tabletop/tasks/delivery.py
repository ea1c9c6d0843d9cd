"""The base class of tasks in which one arm picks up an item and puts it on or in something.

A prop is an object on the table.

The scripted expert chooses units (discrete actions, such as `MV_UP`) with the skills of `Hand`.
Each skill returns the next unit, or None when it is finished. So `a or b or c` means "do a until
it is finished, then b, then c", and `if hand.rise(height)` means "if the tool is still too low".
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M
from showharness.sim.tabletop.props import Prop
from showharness.sim.tabletop.tasks.base import Task
from showharness.units import Action, Unit


class DeliveryTask(Task):
    """Bring `item` to `receptacle`, and let go of it."""

    receptacle: Prop
    release_slack_m: ClassVar[float] = 0
    """The expert's extra tolerance when it centres the item over the receptacle."""
    grip_above_centre_m: ClassVar[float] = 0
    """How far above its centre the expert grips the item."""

    @abstractmethod
    def is_delivered(self) -> bool:
        """Return whether the item rests where it should, even if the arm still holds it."""

    @abstractmethod
    def release_height(self) -> float:
        """Return the lowest height, in metres, that the tool point may reach before it lets go."""

    def succeeded(self) -> bool:
        return self.is_delivered() and not self.hands[0].touches(self.item)

    def subtask(self) -> str:
        if self.hands[0].holds(self.item):
            return f"bring it to the {self.receptacle.name}"
        return "move clear" if self.is_delivered() else f"take the {self.item.name}"

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if hand.holds(self.item):
            to_receptacle = -self.item_offset_from(self.receptacle)
            align = hand.turn(step) or hand.slide(to_receptacle, step, self.release_slack_m)
            if align:
                return (hand.rise(CARRY_HEIGHT_M) or align,)
            return (hand.lower(self.release_height(), step) or Unit.RELEASE,)
        if self.is_delivered():
            return (hand.rise(CARRY_HEIGHT_M) or Unit.DONE,)
        grip_point = np.add(self.world.position(self.item), (0, 0, self.grip_above_centre_m))
        return (hand.pick(self.item, step, grip_point),)

    def item_offset_from(self, prop: Prop) -> Vector:
        """Return the item's position minus a prop's, in metres."""
        return self.world.position(self.item) - self.world.position(prop)

    def scatter(self, radii: Mapping[Prop, float], area: Vector, rng: np.random.Generator) -> None:
        """Place props at random, with room between them, and each turned by up to 15 degrees.

        Args:
            radii: The props, each with the radius in metres of a circle to keep free around it.
            area: The largest distance from the origin along x and along y, in metres.
            rng: The source of all random choices.
        """
        while True:
            positions = {prop: rng.uniform(-area, area) for prop in radii}
            if all(
                math.dist(positions[first], positions[second]) > radii[first] + radii[second]
                for first, second in itertools.combinations(radii, 2)
            ):
                break
        for prop, xy in positions.items():
            self.world.place(prop, xy, math.radians(rng.uniform(-15, 15)))
