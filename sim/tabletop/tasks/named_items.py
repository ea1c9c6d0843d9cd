"""Variants of `pick-place` that show whether a policy understands an item's name.

`pick-place-colours` has many items to learn from. `pick-place-new` and `pick-place-new-swapped`
have two items whose colours, sizes and words it never shows.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from showharness.sim.tabletop.props import (
    BALL,
    BOX,
    CAN,
    CUBE,
    CYLINDER,
    SPHERE,
    Item,
    Receptacle,
)
from showharness.sim.tabletop.tasks.pick_place import HELD_OUT_ITEMS, RECEPTACLES, PickPlaceTask

COLOUR_FAMILIES = (
    {"red": "#d91a1a", "crimson": "#c0143c", "scarlet": "#f02408"},
    {"orange": "#f2730d", "amber": "#f5a300"},
    {"golden": "#e6b422", "gold": "#dcb000", "mustard": "#c8aa1e"},
    {"green": "#1a9933", "lime": "#78d21e", "emerald": "#14a05a"},
    {"cyan": "#1ac8dc", "teal": "#148c8c", "turquoise": "#30d5c8"},
    {"blue": "#1f4de6", "navy": "#14237d"},
    {"violet": "#8c50e6", "indigo": "#4b1e9b", "lavender": "#b491e6"},
    {"magenta": "#dc1eb4", "fuchsia": "#f028c8"},
)
"""Colours by name. No layout has two of one family, because they are hard to tell apart."""
NOUNS = {
    Item("cube", CUBE.colour, BOX, CUBE.half, symmetry_degrees=90): ("cube", "box", "toy"),
    Item("can", CAN.colour, CYLINDER, CAN.half): ("can", "tin", "toy"),
    Item("ball", BALL.colour, SPHERE, BALL.half): ("ball", "marble", "toy"),
}
"""The shapes of `pick-place-colours`, each with the nouns that an instruction may use for it."""


class ColouredItemsTask(PickPlaceTask):
    """Gives the cube, the can and the ball new colours and names in each episode."""

    props = (*NOUNS, *RECEPTACLES)

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        items = list(NOUNS)
        self._names = {}
        for item, family in zip(items, rng.permutation(len(COLOUR_FAMILIES)), strict=False):
            colours = COLOUR_FAMILIES[family]
            colour = str(rng.choice(list(colours)))
            self.world.paint(item, np.divide(ImageColor.getrgb(colours[colour]), 255))
            self._names[item] = f"{colour} {rng.choice(NOUNS[item])}"
        return items[rng.integers(len(items))], items

    def set_goal(self, item: Item, receptacle: Receptacle) -> None:
        super().set_goal(item, receptacle)
        self.instruction = self.instruction.replace(item.name, self._names[item], 1)

    def subtask(self) -> str:
        return super().subtask().replace(f"the {self.item.name}", f"the {self._names[self.item]}")


class NewItemsTask(PickPlaceTask):
    """Shows the lemon and the block, and asks for one of them."""

    props = (*HELD_OUT_ITEMS, *RECEPTACLES)

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        return HELD_OUT_ITEMS[rng.integers(2)], HELD_OUT_ITEMS


class NewItemsSwappedTask(NewItemsTask):
    """Has the same layout as `pick-place-new` for each seed, but asks for the other item."""

    def choose_items(self, rng: np.random.Generator) -> tuple[Item, Sequence[Item]]:
        return HELD_OUT_ITEMS[1 - rng.integers(2)], HELD_OUT_ITEMS
