"""Whether arms have got anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from showharness.types import ArmState

Grip = Literal["open", "empty", "holding"]
SAME_PLACE = 0.004
"""In metres, and in a quaternion's parts, where it is half a degree."""


def same_place(some: Sequence[ArmState], others: Sequence[ArmState]) -> bool:
    """The same poses, and the same grip on something or nothing."""
    return all(map(_same, some, others))


def _same(one: ArmState, other: ArmState) -> bool:
    gaps = (abs(a - b) for a, b in zip(one.pose, other.pose, strict=True))
    return one.holding == other.holding and all(gap < SAME_PLACE for gap in gaps)


def grip(arm: ArmState) -> Grip:
    return "holding" if arm.holding else "empty" if arm.gripper_closed else "open"


@dataclass
class Idleness:
    places: list[Sequence[ArmState]] = field(default_factory=list)
    here: int = 0
    """The number of the present place."""
    steps: int = 0
    """Since the arms were last somewhere new."""

    def visit(self, arms: Sequence[ArmState]) -> int:
        known = (i for i, place in enumerate(self.places) if same_place(place, arms))
        self.here, self.steps = next(known, len(self.places)), self.steps + 1
        if self.here == len(self.places):
            self.places, self.steps = [*self.places, arms], 0
        return self.steps
