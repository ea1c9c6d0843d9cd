"""What the rest of an episode tells about each of its steps. Only recorded poses are used.

An arm's *waypoint* is where it next takes hold of something or lets go of it. After the last such
place, it is where the episode ends. A *level move* is a move forward, back, left or right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from showharness.data.schema import Step
from showharness.units import Action

LEVEL_MOVE_REPEATS = 2
"""A level move is drawn this many times as often as other steps, because it needs the pictures."""
FIRST_MOVE_REPEATS = 32
"""The extra draws of an episode's first level move. Each further one gets half as many.

Only these moves show which object the instruction names. Later, the arm is closest to that object.
"""
FIRST_MOVE_AFTER_WAYPOINT_REPEATS = 16
"""The same for the first level move after a waypoint."""

Offsets = NDArray[np.float64]
"""For each arm, the metres (forward, left, up) to its waypoint. NaN means that it is not known."""


@dataclass(frozen=True)
class Hindsight:
    """What is known about a step once its episode has ended."""

    offsets: Offsets
    repeats: int
    """How often the step is drawn, against once for an ordinary step."""


def look_back(steps: Sequence[Step], succeeded: bool) -> list[Hindsight]:
    """Return the hindsight of each step of a whole episode.

    In a failed episode, the arm may have gone to the wrong places, so no offset is known.
    """
    offsets = _waypoint_offsets(steps)
    if not succeeded:
        offsets[:] = np.nan
    return [Hindsight(*pair) for pair in zip(offsets, _repeats(steps), strict=True)]


def _waypoint_offsets(steps: Sequence[Step]) -> NDArray[np.float64]:
    """Return the offsets of all steps, shaped (steps, arms, 3).

    The moves are added up from the end of the episode. Each has its unit's direction and its
    measured length, so the result does not depend on the frame in which a rig reports its poses.
    """
    offsets = np.zeros((len(steps), len(steps[0].action), 3))
    for index in reversed(range(len(steps) - 1)):
        step, following = steps[index], steps[index + 1]
        states = zip(step.observation.arm_states, following.observation.arm_states, strict=True)
        for arm, (before, after) in enumerate(states):
            if before.holding != after.holding:
                continue  # this step is a waypoint
            distance = np.linalg.norm(np.subtract(after.pose[:3], before.pose[:3]))
            direction = step.move.executed[arm].translation or (0, 0, 0)
            is_explained = distance < step.move.step_m * (2 if any(direction) else 1)
            # An arm that was moved between two steps, as by an undo, leaves a gap in the route.
            move = distance * np.array(direction) if is_explained else np.nan
            offsets[index, arm] = move + offsets[index + 1, arm]
    return offsets


def _repeats(steps: Sequence[Step]) -> list[int]:
    repeats = []
    extra = FIRST_MOVE_REPEATS
    held = _holding(steps[0])
    for step in steps:
        if _holding(step) != held:
            extra, held = FIRST_MOVE_AFTER_WAYPOINT_REPEATS, _holding(step)
        repeats.append(LEVEL_MOVE_REPEATS + extra if _has_level_move(step.action) else 1)
        if _has_level_move(step.move.executed):
            extra //= 2
    return repeats


def _holding(step: Step) -> list[bool]:
    return [arm.holding for arm in step.observation.arm_states]


def _has_level_move(action: Action) -> bool:
    return any(unit.translation and not unit.translation[2] for unit in action)
