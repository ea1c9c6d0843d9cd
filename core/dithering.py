"""Detects an arm that moves without making progress.

There are two signs. An arm *oscillates* when its units (the actions in `showharness.units`)
alternate, as in left, right, left. An arm *dithers* when it reaches no new place for
`DITHERING_STEPS` steps, whatever path it takes. `is_same_place` defines a place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from showharness.types import ArmState
from showharness.units import Unit

DITHERING_STEPS = 6
"""An arm dithers once it has reached no new place for this many steps in a row."""
SAME_POSE_TOLERANCE = 0.004
"""The limit on each coordinate's difference: 4 mm in position, about half a degree in rotation."""


def is_oscillating(units: Sequence[Unit]) -> bool:
    """Return True if each of one arm's units undoes the unit before it."""
    return all(later == earlier.opposite for earlier, later in pairwise(units))


def is_same_place(arms: Sequence[ArmState], others: Sequence[ArmState]) -> bool:
    """Return True if each arm has the same pose and the same `holding` value in both lists."""
    for arm, other in zip(arms, others, strict=True):
        differences = [abs(a - b) for a, b in zip(arm.pose, other.pose, strict=True)]
        is_near = all(difference < SAME_POSE_TOLERANCE for difference in differences)
        if not is_near or arm.holding != other.holding:
            return False
    return True


@dataclass
class StallTracker:
    """Counts the steps since the arms last reached a place that is new in this episode."""

    places: list[Sequence[ArmState]] = field(default_factory=list)
    """Each place that was visited, in order of first visit."""
    place_index: int = 0
    """The index in `places` of where the arms are."""
    stalled_steps: int = 0

    def visit(self, arms: Sequence[ArmState]) -> None:
        """Record where the arms are. Call this once before each step."""
        for index, place in enumerate(self.places):
            if is_same_place(place, arms):
                self.place_index = index
                self.stalled_steps += 1
                return
        self.place_index = len(self.places)
        self.places.append(arms)
        self.stalled_steps = 0

    @property
    def is_dithering(self) -> bool:
        """Whether the arms have reached no new place for `DITHERING_STEPS` steps."""
        return self.stalled_steps >= DITHERING_STEPS
