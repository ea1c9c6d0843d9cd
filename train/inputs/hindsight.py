"""What the rest of an episode tells about each of its steps. `route.py` explains the terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showharness.data.schema import Step
from showharness.train.inputs.labels import Labels, improve_labels
from showharness.train.inputs.route import Offsets, waypoint_offsets
from showharness.units import LEVEL_UNITS, Action

FIRST_MOVE_REPEATS = 32
"""The extra draws of an episode's first level move. Each further one gets half as many.

Only these moves show which object the instruction names. Later, the arm is closest to that object.
"""
FIRST_MOVE_AFTER_WAYPOINT_REPEATS = 16
"""The same for the first level move after a waypoint."""
NEW_STAGE_REPEATS = 3
"""The extra draws of any other step whose action differs from the one before it.

These few steps show when the arm has arrived. Without the extra draws, a model keeps hovering.
"""


@dataclass(frozen=True)
class Hindsight:
    """What is known about a step once its episode has ended."""

    offsets: Offsets
    """From each arm to its waypoint."""
    labels: Labels
    repeats: int
    """How often the step is drawn, against once for an ordinary step."""


def look_back(steps: Sequence[Step], succeeded: bool) -> list[Hindsight]:
    """Return the hindsight of each step of a whole episode.

    In a failed episode, the arm may have gone to the wrong places. So no offset is known, and no
    label changes.
    """
    offsets = waypoint_offsets(steps)
    if not succeeded:
        offsets[:] = np.nan
    return list(map(Hindsight, offsets, improve_labels(steps, offsets), _repeats(steps)))


def _repeats(steps: Sequence[Step]) -> list[int]:
    repeats = []
    extra = FIRST_MOVE_REPEATS
    for previous, step in zip([steps[0], *steps], steps, strict=False):
        if _holding(step) != _holding(previous):
            extra = FIRST_MOVE_AFTER_WAYPOINT_REPEATS
        if _has_level_move(step.action):
            repeats.append(1 + extra)
        else:
            repeats.append(1 + NEW_STAGE_REPEATS * (step.action != previous.action))
        if _has_level_move(step.move.executed):
            extra //= 2
    return repeats


def _holding(step: Step) -> list[bool]:
    return [arm.holding for arm in step.observation.arm_states]


def _has_level_move(action: Action) -> bool:
    return any(unit in LEVEL_UNITS for unit in action)
