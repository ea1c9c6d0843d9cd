"""Tasks in which an item is picked up and set down on something."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_M
from showharness.sim.tabletop.props import Prop
from showharness.sim.tabletop.tasks.base import Task
from showharness.units import Action, Unit


class Deliver(Task):
    receptacle: Prop
    slack: ClassVar[float] = 0
    """How much further off centre than usual the expert lets go, in metres."""
    grip: ClassVar[float] = 0
    """How far above its centre the expert takes the item."""

    @abstractmethod
    def delivered(self) -> bool: ...

    @abstractmethod
    def release_height(self) -> float:
        """The lowest that the tool point goes before it lets go."""

    def succeeded(self) -> bool:
        return self.delivered() and not self.hands[0].touches(self.item)

    def subtask(self) -> str:
        if self.hands[0].holds(self.item):
            return f"bring it to the {self.receptacle.name}"
        return "move clear" if self.delivered() else f"take the {self.item.name}"

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if hand.holds(self.item):
            if move := hand.turn(step) or hand.slide(
                -self.offset(self.receptacle), step, self.slack
            ):
                return (hand.rise(CARRY_M) or move,)
            return (hand.lower(self.release_height(), step) or Unit.RELEASE,)
        if self.delivered():
            return (hand.rise(CARRY_M) or Unit.DONE,)
        point = np.add(self.world.position(self.item), (0, 0, self.grip))
        return (hand.pick(self.item, step, point),)

    def offset(self, prop: Prop) -> Vector:
        """Of the item from a prop."""
        return self.world.position(self.item) - self.world.position(prop)

    def scatter(self, rooms: Mapping[Prop, float], area: Vector, rng: np.random.Generator) -> None:
        """Lay props within `area` of the middle, each with a radius to itself."""
        while True:
            spots = [(prop, rng.uniform(-area, area)) for prop in rooms]
            pairs = itertools.combinations(spots, 2)
            if all(math.dist(p, q) > rooms[a] + rooms[b] for (a, p), (b, q) in pairs):
                break
        for prop, spot in spots:
            self.world.place(prop, spot, math.radians(rng.uniform(-15, 15)))
