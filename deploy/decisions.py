"""Gets decisions from a policy, which may be a user's code, and checks their form."""

from collections.abc import Sequence

from showharness.errors import ShowHarnessError
from showharness.types import Decision, Observation, Policy
from showharness.units import Action


def get_decisions(policy: Policy, batch: Sequence[Observation]) -> list[Decision]:
    """Call `policy.decide`, and check that it returns one `Decision` for each observation."""
    decisions = policy.decide(batch)
    if not (
        isinstance(decisions, Sequence)
        and len(decisions) == len(batch)
        and all(_is_well_formed(decision) for decision in decisions)
    ):
        raise ShowHarnessError(
            f"{type(policy).__name__}.decide() gave {decisions!r:.200} for {len(batch)} "
            "observation(s). Return a list with one Decision for each, whose action is a tuple: "
            "[Decision((Unit.MV_UP,))]."
        )
    return list(decisions)


def overridden_action(decision: Decision) -> Action | None:
    """Return what the model chose if a plugin replaced its action, or else None."""
    model_action = tuple(
        max(probabilities, key=probabilities.__getitem__)
        for probabilities in decision.probabilities
        if probabilities
    )
    if decision.source != "plugin" or not model_action or model_action == tuple(decision.action):
        return None
    return model_action


def describe_override(decision: Decision) -> str:
    """Return a note of what the model chose if a plugin replaced its action, or else ""."""
    model_action = overridden_action(decision)
    return f"overrides the model's {' '.join(model_action)}" if model_action else ""


def _is_well_formed(decision: object) -> bool:
    return isinstance(decision, Decision) and isinstance(decision.action, tuple | list)
