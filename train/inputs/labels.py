"""Improves a step's label with what happened later. `route.py` explains the terms.

A person takes the axes in any order, overshoots, and now and then misses a grasp. A model that
learns only the keys that were pressed copies those habits, and needs more data to see the goal.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from showharness.data.schema import Step
from showharness.train.inputs.route import Offsets, closing_units
from showharness.units import LEVEL_UNITS, Action, Unit

ALTERNATIVE_SHARE = 0.4
"""The share of a move's label that goes to the moves that would have closed the gap.

It is below a half, so a detour that every demonstration takes is still the model's first choice.
"""
MAX_MISS_M = 0.06
"""An empty grasp is a miss only if the arm then took hold of something within this distance."""
REPAIRED_DESCENT_STEPS = 3
"""How many steps of the descent before a miss are repaired."""
DEMONSTRATORS = ("human", "expert", "agent")
"""The sources of the steps of a demonstration."""

Labels = dict[Action, float]
"""The actions that a step teaches, each with the share of the draws in which it is the answer."""


def improve_labels(steps: Sequence[Step], offsets: Offsets) -> list[Labels]:
    """Return the labels of each step of an episode, given its `waypoint_offsets`.

    A step keeps its label if its offset is not known, or if that label is a correction.
    """
    labels: list[Labels] = [{step.action: 1} for step in steps]
    if any(step.source not in DEMONSTRATORS for step in steps):
        return labels  # a policy chose a part of the route, so the route is no example
    repaired = [step.action for step in steps]
    for arm in range(offsets.shape[1]):
        for index, unit in _repairs(steps, offsets, arm).items():
            repaired[index] = _with_unit(repaired[index], arm, unit)
    for index, (step, action) in enumerate(zip(steps, repaired, strict=True)):
        if step.action == step.move.executed:  # otherwise the expert has corrected a noisy step
            is_repaired = action != step.action
            labels[index] = (
                {action: 1} if is_repaired else _with_alternatives(steps, offsets, index)
            )
    return labels


def _with_alternatives(steps: Sequence[Step], offsets: Offsets, index: int) -> Labels:
    """Share a step's label with the other moves that lead to where the arm was going."""
    step = steps[index]
    weights: Labels = defaultdict(float)
    for arm in range(len(step.action)):
        for other, metres in _alternatives(steps, offsets[:, arm], index, arm).items():
            weights[_with_unit(step.action, arm, other)] += metres
    labels: Labels = defaultdict(float, {step.action: 1 - ALTERNATIVE_SHARE if weights else 1})
    for action, weight in weights.items():
        labels[action] += ALTERNATIVE_SHARE * weight / sum(weights.values())
    return dict(labels)


def _alternatives(
    steps: Sequence[Step], offsets: Offsets, index: int, arm: int
) -> dict[Unit, float]:
    """Return the moves that one arm could have made, each with the metres that it can close."""
    step = steps[index]
    if step.action[arm] is Unit.MV_DOWN:
        # The level moves that were made lower down on the way to the waypoint can be made now.
        end = _end_of_series(steps, index, arm, (*LEVEL_UNITS, Unit.MV_DOWN))
        return {} if offsets[end].any() else closing_units(offsets[index], step.move.step_m)
    if step.action[arm] not in LEVEL_UNITS:
        return {}
    end = _end_of_series(steps, index, arm, LEVEL_UNITS)
    gap = offsets[index] - offsets[end]
    is_there = np.linalg.norm(gap) < step.move.step_m / 2
    following = steps[end].move.executed[arm]
    if is_there and step.move.result == "ok" and following.translation:
        return {following: step.move.step_m / 2}  # this step begins an overshoot
    return closing_units(gap, step.move.step_m)


def _end_of_series(steps: Sequence[Step], start: int, arm: int, units: Sequence[Unit]) -> int:
    """Return the first step from `start` in which an arm does another unit, or drops something."""
    for index in range(start, len(steps) - 1):
        before, after = (steps[at].observation.arm_states[arm] for at in (index, index + 1))
        if steps[index].move.executed[arm] not in units or before.holding != after.holding:
            return index
    return len(steps) - 1


def _repairs(steps: Sequence[Step], offsets: Offsets, arm: int) -> dict[int, Unit]:
    """Return better units for an arm's missed grasps and the descent before each, by step index."""
    units = [step.move.executed[arm] for step in steps]
    holding = [step.observation.arm_states[arm].holding for step in steps]
    repairs = {}
    for miss in range(len(steps) - 1):
        is_empty = units[miss : miss + 2] == [Unit.GRASP, Unit.RELEASE] and not holding[miss + 1]
        is_near = np.linalg.norm(offsets[miss, arm]) < MAX_MISS_M
        if not (is_empty and is_near and any(holding[miss + 1 :])):
            continue
        retry = range(miss, holding.index(True, miss + 1))
        level_heights = [-offsets[index, arm, 2] for index in retry if units[index] in LEVEL_UNITS]
        safe_height = min(level_heights, default=np.inf)
        for index in range(miss, max(-1, miss - REPAIRED_DESCENT_STEPS - 1), -1):
            if index < miss and units[index] is not Unit.MV_DOWN:
                break
            if unit := _unit_toward(offsets[index, arm], safe_height, steps[index].move.step_m):
                repairs[index] = unit
    return repairs


def _unit_toward(offset: Offsets, safe_height: float, step_m: float) -> Unit | None:
    """Return the next move of an approach from above, or None if no move is needed.

    `safe_height` is the least height above the waypoint at which the demonstrator made a level
    move. Lower down, the fingers could hit the object.
    """
    height = -offset[2]
    if closing := closing_units(offset, step_m):
        is_safe = height > safe_height - step_m / 2
        return max(closing, key=closing.__getitem__) if is_safe else Unit.MV_UP
    return Unit.MV_DOWN if height > step_m / 2 else None


def _with_unit(action: Action, arm: int, unit: Unit) -> Action:
    return (*action[:arm], unit, *action[arm + 1 :])
