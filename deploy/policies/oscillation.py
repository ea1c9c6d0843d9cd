"""Stops a model that moves an arm back and forth endlessly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from showharness.dithering import is_oscillating
from showharness.types import Decision, Observation, Policy
from showharness.units import Unit

OSCILLATION_STEPS = 4
"""The number of past steps that must oscillate: the arm has moved back and forth twice."""
MIN_PROBABILITY = 0.1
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
    """Wraps a policy, and replaces a unit that would continue an oscillation.

    A model that undoes its own move sees the same picture again, and so would repeat itself for
    ever. The replacement is the model's next likeliest safe unit, and its source is `plugin`.
    """

    policy: Policy

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        decisions = self.policy.decide(batch)
        return [_break_oscillation(*pair) for pair in zip(batch, decisions, strict=True)]


def _break_oscillation(observation: Observation, decision: Decision) -> Decision:
    action = list(decision.action)
    for arm, probabilities in enumerate(decision.probabilities):
        recent = [move.executed[arm] for move in observation.past[-OSCILLATION_STEPS:]]
        if len(recent) == OSCILLATION_STEPS and is_oscillating([*recent, action[arm]]):
            action[arm] = _second_choice(probabilities, action[arm])
    if action == list(decision.action):
        return decision
    return replace(decision, action=tuple(action), source="plugin")


def _second_choice(probabilities: Mapping[Unit, float], first: Unit) -> Unit:
    """Return the likeliest safe unit other than `first`, or `first` if none is likely enough."""
    candidates = [
        unit
        for unit, probability in probabilities.items()
        if unit != first and unit in SAFE_UNITS and probability >= MIN_PROBABILITY
    ]
    return max(candidates, key=lambda unit: probabilities[unit], default=first)
