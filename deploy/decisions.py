"""Asks a policy, which may be anyone's code, and checks what it answers."""

from collections.abc import Sequence

from showharness.errors import ShowHarnessError
from showharness.types import Decision, Observation, Policy


def decide(policy: Policy, batch: Sequence[Observation]) -> list[Decision]:
    decisions = policy.decide(batch)
    if not (
        isinstance(decisions, Sequence)
        and len(decisions) == len(batch)
        and all(isinstance(d, Decision) and isinstance(d.action, tuple | list) for d in decisions)
    ):
        raise ShowHarnessError(
            f"{type(policy).__name__}.decide() gave {decisions!r:.200} for {len(batch)} "
            "observation(s). Return a list with one Decision for each, whose action is a tuple: "
            "[Decision((Unit.MV_UP,))]."
        )
    return list(decisions)


def overridden(decision: Decision) -> str:
    """What the model chose, if a rule has put another action in its place."""
    own = tuple(max(scores, key=scores.__getitem__) for scores in decision.probabilities if scores)
    if decision.source != "plugin" or own in ((), tuple(decision.action)):
        return ""
    return f"overrides the model's {' '.join(own)}"
