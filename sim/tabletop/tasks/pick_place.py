"""Put one of three items into one of two receptacles."""

import copy
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.props import (
    BALL,
    BLOCK,
    CAN,
    CUBE,
    LEMON,
    PLATE,
    TRAY,
    Item,
    Prop,
    Receptacle,
)
from showharness.sim.tabletop.tasks.deliver import Deliver
from showharness.units import Action

T = TypeVar("T")
ITEMS = (CUBE, CAN, BALL)
HELD_OUT = (LEMON, BLOCK)
RECEPTACLES = (PLATE, TRAY)
AREA = np.array([0.09, 0.18])
"""Half the extent of the area that the props are scattered over."""
ITEM_ROOM_M, RECEPTACLE_ROOM_M = 0.045, 0.072
"""The radius that a prop needs, with open fingers around it if it is an item."""
RELEASE_M = 0.035


class PickPlace(Deliver):
    props = (*ITEMS, *RECEPTACLES)
    max_steps = 130
    slack = 0.0075
    receptacle: Receptacle

    def lay_out(self, rng: np.random.Generator) -> None:
        item, self._shown = self.choose_items(rng)
        self.ask(item, RECEPTACLES[rng.integers(len(RECEPTACLES))])
        rooms: dict[Prop, float] = dict.fromkeys(self._shown, ITEM_ROOM_M)
        self.scatter(rooms | dict.fromkeys(RECEPTACLES, RECEPTACLE_ROOM_M), AREA, rng)

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        """The one that is asked for, and all that are on the table."""
        return ITEMS[rng.integers(len(ITEMS))], ITEMS

    def ask(self, item: Item, receptacle: Receptacle) -> None:
        self.item, self.receptacle, where = item, receptacle, "in" if receptacle.wall else "on"
        self.instruction = f"Put the {item.name} {where} the {receptacle.name}."

    def retold(self, step: StepSize, rng: np.random.Generator) -> tuple[str, Action]:
        """What differs is what matters now: the receptacle if the item is held, else the item."""
        other, items = copy.copy(self), [item for item in self._shown if item != self.item]
        if self.hands[0].holds(self.item):
            other.ask(self.item, _before(self.receptacle, RECEPTACLES))
        else:
            other.ask(items[rng.integers(len(items))], self.receptacle)
        return other.instruction, other.script(step)

    def delivered(self) -> bool:
        return self._rests_in(self.receptacle)

    def mistaken(self) -> bool:
        elsewhere = any(self._rests_in(other) for other in RECEPTACLES if other != self.receptacle)
        return elsewhere or super().mistaken()

    def release_height(self) -> float:
        return RELEASE_M

    def _rests_in(self, receptacle: Receptacle) -> bool:
        inside = math.hypot(*self.offset(receptacle)[:2]) < receptacle.radius
        return inside and receptacle.name in self.world.touching(self.item)


class PickPlaceSwapped(PickPlace):
    """The seed's layout in `pick-place`, with another item and the other receptacle asked for."""

    def lay_out(self, rng: np.random.Generator) -> None:
        super().lay_out(rng)
        self.ask(_before(self.item, ITEMS), _before(self.receptacle, RECEPTACLES))


class PickPlaceUnseen(PickPlace):
    """The item that is asked for is one that `pick-place` never shows, beside two that it does."""

    props = (*ITEMS, *HELD_OUT, *RECEPTACLES)  # type: ignore[assignment]

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        item = HELD_OUT[rng.integers(len(HELD_OUT))]
        shown = [item, *(ITEMS[i] for i in rng.permutation(len(ITEMS))[:2])]
        for place, spare in enumerate(i for i in (*ITEMS, *HELD_OUT) if i not in shown):
            self.world.stow(spare, (0.1 * place, 0))
        return item, shown


def _before(one: T, among: Sequence[T]) -> T:
    return among[among.index(one) - 1]
