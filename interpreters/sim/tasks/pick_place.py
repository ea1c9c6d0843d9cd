"""Put one of three items into one of two receptacles."""

import itertools
import math

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.sim.hand import CARRY_M
from showharness.interpreters.sim.props import BALL, CAN, CUBE, PLATE, TRAY, Prop, Receptacle
from showharness.interpreters.sim.tasks.base import Task
from showharness.units import Action, Unit

ITEMS = (CUBE, CAN, BALL)
RECEPTACLES = (PLATE, TRAY)
AREA = np.array([0.09, 0.18])
"""Half the extent of the area that the props are scattered over."""
RELEASE_M = 0.035


def _room(prop: Prop) -> float:
    """The radius that a prop needs, with open fingers around it if it is an item."""
    return 0.072 if isinstance(prop, Receptacle) else 0.045


class PickPlace(Task):
    props = (*ITEMS, *RECEPTACLES)
    max_steps = 130

    def lay_out(self, rng: np.random.Generator) -> None:
        self.item = ITEMS[rng.integers(len(ITEMS))]
        self.receptacle = RECEPTACLES[rng.integers(len(RECEPTACLES))]
        where = "in" if self.receptacle.wall else "on"
        self.instruction = f"Put the {self.item.name} {where} the {self.receptacle.name}."
        while True:
            spots = [(prop, rng.uniform(-AREA, AREA)) for prop in self.props]
            pairs = itertools.combinations(spots, 2)
            if all(math.dist(p, q) > _room(a) + _room(b) for (a, p), (b, q) in pairs):
                break
        for prop, spot in spots:
            self.world.place(prop, spot, math.radians(rng.uniform(-15, 15)))

    def succeeded(self) -> bool:
        return self._delivered() and not self.hands[0].touches(self.item)

    def script(self, step: StepSize) -> Action:
        (hand,) = self.hands
        if hand.holds(self.item):
            offset = self.world.position(self.receptacle) - self.world.position(self.item)
            if move := hand.turn(step) or hand.slide(offset, step):
                return (hand.rise(CARRY_M) or move,)
            return (hand.lower(RELEASE_M, step) or Unit.RELEASE,)
        if self._delivered():
            return (hand.rise(CARRY_M) or Unit.DONE,)
        return (hand.pick(self.item, step),)

    def _delivered(self) -> bool:
        offset = self.world.position(self.item) - self.world.position(self.receptacle)
        inside = math.hypot(*offset[:2]) < self.receptacle.radius
        return inside and self.receptacle.name in self.world.touching(self.item)
