"""A way out of dithering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from showharness.types import Decision, Observation, Policy
from showharness.units import Unit

PLAUSIBLE = 0.1
"""Only a unit that the model finds at least this likely may stand in for its first choice."""
HARMLESS = frozenset(
    {Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT, Unit.MV_UP}
    | {Unit.RT_YAW_CW, Unit.RT_YAW_CCW, Unit.STILL}
)
"""They keep the grip, and lower no part of the hand. A roll or a pitch lowers one side of it."""


@dataclass(frozen=True)
class Unstuck:
    """A model that undoes its own move sees the same picture again, and would repeat for ever.

    When an arm has gone there and back twice and is about to go again, it takes the model's
    likeliest other unit among the harmless ones. The step's source is then `plugin`.
    """

    policy: Policy

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [_revise(*pair) for pair in zip(batch, self.policy.decide(batch), strict=True)]


def _revise(seen: Observation, decision: Decision) -> Decision:
    action = list(decision.action)
    for arm, scores in enumerate(decision.probabilities):
        unit, recent = action[arm], [move.executed[arm] for move in seen.past[-4:]]
        if recent == [unit, unit.opposite] * 2:
            action[arm] = _second_choice(scores, unit)
    if action == list(decision.action):
        return decision
    return replace(decision, action=tuple(action), source="plugin")


def _second_choice(scores: Mapping[Unit, float], first: Unit) -> Unit:
    others = [u for u, p in scores.items() if p >= PLAUSIBLE and u in HARMLESS - {first}]
    return max(others, key=scores.__getitem__, default=first)
