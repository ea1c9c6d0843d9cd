"""The task `pick-place`, and its variants `pick-place-swapped` and `pick-place-unseen`.

A prop is an object on the table. An item is a prop to pick up, and a receptacle is a plate or a
tray. The scripted expert is in the base class, `DeliveryTask`.
"""

import copy
import math
from collections.abc import Sequence
from typing import ClassVar, TypeVar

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
from showharness.sim.tabletop.tasks.delivery import DeliveryTask
from showharness.units import Action

T = TypeVar("T")
ITEMS = (CUBE, CAN, BALL)
HELD_OUT_ITEMS = (LEMON, BLOCK)
"""The items that only `pick-place-unseen` and `pick-place-new` show, to test new objects."""
RECEPTACLES = (PLATE, TRAY)
LAYOUT_RANGE_M = np.array([0.09, 0.18])
"""The props lie at most this far from the origin, along x and along y."""
ITEM_ROOM_M = 0.045
"""The radius that a layout keeps free for an item and the open fingers around it."""
RECEPTACLE_ROOM_M = 0.072
"""The radius that a layout keeps free for a receptacle."""
RELEASE_HEIGHT_M = 0.035
"""The lowest height of the tool point when the expert lets go."""


class PickPlaceTask(DeliveryTask):
    """Put one of three items into one of two receptacles. The instruction says which."""

    props: ClassVar[tuple[Prop, ...]] = (*ITEMS, *RECEPTACLES)
    max_steps = 130
    release_slack_m = 0.0075  # extra tolerance when the expert centres the item over the receptacle
    receptacle: Receptacle

    def lay_out(self, rng: np.random.Generator) -> None:
        item, self._visible_items = self.choose_items(rng)
        self.set_goal(item, RECEPTACLES[rng.integers(len(RECEPTACLES))])
        radii: dict[Prop, float] = dict.fromkeys(self._visible_items, ITEM_ROOM_M)
        radii |= dict.fromkeys(RECEPTACLES, RECEPTACLE_ROOM_M)
        self.scatter(radii, LAYOUT_RANGE_M, rng)

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        """Return the item to pick up, and all the items to put on the table."""
        return ITEMS[rng.integers(len(ITEMS))], ITEMS

    def set_goal(self, item: Item, receptacle: Receptacle) -> None:
        """Make it the goal to put this item in this receptacle, and write the instruction."""
        self.item = item
        self.receptacle = receptacle
        preposition = "in" if receptacle.wall else "on"
        self.instruction = f"Put the {item.name} {preposition} the {receptacle.name}."

    def other_instruction(self, step: StepSize, rng: np.random.Generator) -> tuple[str, Action]:
        """Return an instruction with another goal, and the expert's action for that instruction.

        If the item is held, the instruction names another receptacle. Otherwise it names another
        item. In each case, that is the part of the goal that decides the next move.
        """
        variant = copy.copy(self)
        if self.hands[0].holds(self.item):
            variant.set_goal(self.item, _previous(self.receptacle, RECEPTACLES))
        else:
            other_items = [item for item in self._visible_items if item != self.item]
            variant.set_goal(other_items[rng.integers(len(other_items))], self.receptacle)
        return variant.instruction, variant.script(step)

    def is_delivered(self) -> bool:
        return self._item_rests_in(self.receptacle)

    def wrong_object(self) -> bool:
        """Return whether another item is held, or the right item is in the wrong receptacle."""
        others = [receptacle for receptacle in RECEPTACLES if receptacle != self.receptacle]
        return any(self._item_rests_in(other) for other in others) or super().wrong_object()

    def release_height(self) -> float:
        return RELEASE_HEIGHT_M

    def _item_rests_in(self, receptacle: Receptacle) -> bool:
        inside = math.hypot(*self.item_offset_from(receptacle)[:2]) < receptacle.radius
        return inside and receptacle.name in self.world.touching(self.item)


class PickPlaceSwappedTask(PickPlaceTask):
    """Has the same layout as `pick-place` for each seed, but names another item and receptacle."""

    def lay_out(self, rng: np.random.Generator) -> None:
        super().lay_out(rng)
        self.set_goal(_previous(self.item, ITEMS), _previous(self.receptacle, RECEPTACLES))


class PickPlaceUnseenTask(PickPlaceTask):
    """Asks for an item that `pick-place` never shows. Two familiar items lie beside it."""

    props = (*ITEMS, *HELD_OUT_ITEMS, *RECEPTACLES)

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        new_item = HELD_OUT_ITEMS[rng.integers(len(HELD_OUT_ITEMS))]
        familiar_items = [ITEMS[index] for index in rng.permutation(len(ITEMS))[:2]]
        visible_items = [new_item, *familiar_items]
        # Every item is in the MuJoCo model, so those that are not used go under the table.
        unused_items = [item for item in (*ITEMS, *HELD_OUT_ITEMS) if item not in visible_items]
        for index, item in enumerate(unused_items):
            self.world.hide(item, (0.1 * index, 0))  # 10 cm apart
        return new_item, visible_items


def _previous(element: T, sequence: Sequence[T]) -> T:
    """Return the element before this one. For the first element, return the last."""
    return sequence[sequence.index(element) - 1]
