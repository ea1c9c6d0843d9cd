"""Improves a step's label with what happened later. `route.py` explains the terms.

A person takes the axes in any order, overshoots, and now and then misses a grasp. A model that
learns only the keys that were pressed copies those habits, and needs more data to see the goal.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from showharness.data.schema import Step
from showharness.train.inputs.route import LEVEL_UNITS, Offsets, closing_units
from showharness.units import Action, Unit

ALTERNATIVE_SHARE = 0.4
"""The share of a level move's label that goes to the moves that would have closed the gap.

It is below a half, so a detour that every demonstration takes is still the model's first choice.
"""
MAX_MISS_M = 0.06
"""An empty grasp is a miss only if the arm then took hold of something within this distance."""
REPAIRED_DESCENT_STEPS = 3
"""How many steps of the descent before a miss are repaired."""

Labels = dict[Action, float]
"""The actions that a step teaches, each with the share of the draws in which it is the answer."""


def improve_labels(steps: Sequence[Step], offsets: Offsets) -> list[Labels]:
    """Return the labels of each step of a successful episode, given its `waypoint_offsets`."""
    labels = [_with_alternatives(steps, offsets, index) for index in range(len(steps))]
    for arm in range(offsets.shape[1]):
        for index in _steps_of_misses(steps, offsets, arm):
            step = steps[index]
            if unit := _unit_toward(offsets[index, arm], step.move.step_m):
                labels[index] = {_with_unit(step.action, arm, unit): 1}
    # A label that is not what was executed comes from the expert, which knows best.
    return [
        label if step.action == step.move.executed else {step.action: 1}
        for step, label in zip(steps, labels, strict=True)
    ]


def _with_alternatives(steps: Sequence[Step], offsets: Offsets, index: int) -> Labels:
    """Share a step's label with the moves that lead to where its series of level moves ends."""
    step = steps[index]
    weights: Labels = {}
    for arm, unit in enumerate(step.action):
        if unit not in LEVEL_UNITS:
            continue
        end = index
        while end < len(steps) - 1 and _is_crossing(steps[end], steps[end + 1], arm):
            end += 1
        gap = offsets[index, arm] - offsets[end, arm]
        closing = closing_units(gap, step.move.step_m)
        if np.linalg.norm(gap) < step.move.step_m / 2 and len(step.action) == 1:
            closing = {steps[end].action[arm]: 1}  # the arm is there already, and overshoots
        weights |= {_with_unit(step.action, arm, other): gap for other, gap in closing.items()}
    labels: Labels = defaultdict(float, {step.action: 1 - ALTERNATIVE_SHARE if weights else 1})
    for action, weight in weights.items():
        labels[action] += ALTERNATIVE_SHARE * weight / sum(weights.values())
    return dict(labels)


def _is_crossing(step: Step, following: Step, arm: int) -> bool:
    """Return whether an arm made a level move, in which it did not drop anything."""
    before, after = step.observation.arm_states[arm], following.observation.arm_states[arm]
    return step.move.executed[arm] in LEVEL_UNITS and before.holding == after.holding


def _steps_of_misses(steps: Sequence[Step], offsets: Offsets, arm: int) -> list[int]:
    """Return the indices of an arm's missed grasps, and of the descent just before each."""
    units = [step.move.executed[arm] for step in steps]
    holding = [step.observation.arm_states[arm].holding for step in steps]
    indices: list[int] = []
    for index in range(len(steps) - 1):
        is_empty = units[index : index + 2] == [Unit.GRASP, Unit.RELEASE] and not holding[index + 1]
        is_near = np.linalg.norm(offsets[index, arm]) < MAX_MISS_M
        if is_empty and is_near and any(holding[index + 1 :]):
            first = index
            while (
                first > max(0, index - REPAIRED_DESCENT_STEPS) and units[first - 1] is Unit.MV_DOWN
            ):
                first -= 1
            indices += range(first, index + 1)
    return indices


def _unit_toward(offset: Offsets, step_m: float) -> Unit | None:
    """Return the next move of an approach from above, or None if no move is needed."""
    if closing := closing_units(offset, step_m):
        return max(closing, key=closing.__getitem__)
    return Unit.MV_DOWN if offset[2] < -step_m / 2 else None


def _with_unit(action: Action, arm: int, unit: Unit) -> Action:
    return (*action[:arm], unit, *action[arm + 1 :])
