"""Stops a model that repeats the same few steps endlessly.

A *place* is where the arms are, and whether their grippers are closed. It is worked out from the
units that were executed, so an object that the arm has pushed a little does not hide a loop.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from showharness.types import Decision, Move, Observation, Policy
from showharness.units import GRIPPER_UNITS, Action, Unit

MAX_REPEATS = 2
"""How often an action may be executed at one place before it is replaced."""
RECENT_STEPS = 24
"""Only repeats within this many steps count."""
RECENT_STEPS_WITH_SUBTASKS = 4
"""The same in a task with subtasks, where a planner may ask for one motion several times."""
MIN_PROBABILITY = 0.01
"""Only a unit that the model finds at least this likely may replace its first choice."""
SAFE_UNITS = frozenset(
    {Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT, Unit.MV_UP}
    | {Unit.RT_YAW_CW, Unit.RT_YAW_CCW, Unit.STILL}
)
"""The units (discrete actions) that do not open or close the gripper, and lower no part of it.

Roll and pitch are left out, because they lower one side of the gripper.
"""


@dataclass(frozen=True)
class OscillationBreaker:
    """Wraps a policy, and replaces an action that would continue a loop.

    A model that comes back to a place sees the same picture again, and so would repeat itself for
    ever. The replacement is the model's likeliest safe unit that it has not tried at this place,
    and its source is `plugin`.
    """

    policy: Policy

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        decisions = self.policy.decide(batch)
        return [_break_oscillation(*pair) for pair in zip(batch, decisions, strict=True)]


def _break_oscillation(observation: Observation, decision: Decision) -> Decision:
    past = observation.past
    if not past or past[-1].result == "refused":  # the refused unit may have been our replacement
        return decision
    if sum(arm.holding for arm in observation.arm_states) > 1:  # they may hold the same object
        return decision
    steps = RECENT_STEPS_WITH_SUBTASKS if observation.subtask else RECENT_STEPS
    tried = _actions_at_present_place(past, steps)
    if tried.count(decision.action) < MAX_REPEATS:
        return decision
    action = list(decision.action)
    for arm, probabilities in enumerate(decision.probabilities):
        unit = _next_choice(probabilities, {earlier[arm] for earlier in tried})
        if unit and action[arm] is not Unit.STILL:  # an arm may wait for as long as it likes
            action[arm] = unit
            return replace(decision, action=tuple(action), source="plugin")
    return decision


def _actions_at_present_place(past: Sequence[Move], steps: int) -> list[Action]:
    """Return the actions of the last `steps` that were executed where the arms are now."""
    recent = past[-steps:]
    # For each arm: three distances, three angles, and 1 if the gripper is closed.
    place = np.zeros((len(recent[0].executed), 7))
    place[:, 6] = [_was_closed(past[: -len(recent)], arm) for arm in range(len(place))]
    visits = []
    for move in recent:
        visits.append((place.copy(), move.executed))
        for arm, unit in enumerate(move.executed):
            place[arm, :3] += np.multiply(unit.translation or 0, move.step_m)
            place[arm, 3:6] += np.multiply(unit.rotation or 0, move.step_rad)
            if unit in GRIPPER_UNITS:
                place[arm, 6] = unit is Unit.GRASP
    return [action for visited, action in visits if np.allclose(visited, place)]


def _was_closed(past: Sequence[Move], arm: int) -> bool:
    units = (move.executed[arm] for move in reversed(past))
    return next((unit for unit in units if unit in GRIPPER_UNITS), None) is Unit.GRASP


def _next_choice(probabilities: Mapping[Unit, float], tried: Collection[Unit]) -> Unit | None:
    """Return the likeliest safe unit that was not tried, or None if none is likely enough."""
    candidates = [
        unit
        for unit, probability in probabilities.items()
        if unit not in tried and unit in SAFE_UNITS and probability >= MIN_PROBABILITY
    ]
    return max(candidates, key=lambda unit: probabilities[unit], default=None)
