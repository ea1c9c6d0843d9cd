"""The route that each arm took in an episode, from the recorded poses and units alone.

An arm's *waypoint* is where it next takes hold of something or lets go of it. After the last such
place, it is where the episode ends. A *level move* is a move forward, back, left or right.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from showharness.data.schema import Step
from showharness.units import LEVEL_UNITS, Unit

Offsets = NDArray[np.float64]
"""Metres (forward, left, up), shaped (..., 3). NaN means that an offset is not known."""


def waypoint_offsets(steps: Sequence[Step]) -> Offsets:
    """Return the offset from each arm to its waypoint at each step, shaped (steps, arms, 3).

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


def closing_units(offset: Offsets, step_m: float) -> dict[Unit, float]:
    """Return the level moves that bring an arm closer, each with the metres that it can close."""
    gaps = {unit: float(offset @ np.array(unit.translation)) - step_m / 2 for unit in LEVEL_UNITS}
    return {unit: gap for unit, gap in gaps.items() if gap > 0}
