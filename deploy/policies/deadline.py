"""A deadline for a policy that drives a real arm."""

from collections.abc import Sequence
from dataclasses import dataclass

from showharness.deploy.deadline import DeadlineError, call_with_deadline
from showharness.deploy.decisions import get_decisions
from showharness.deploy.safeguards import late_decision_fault
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation, Policy


@dataclass(frozen=True)
class DeadlinePolicy:
    """Wraps a policy, and raises a `Fault` if a decision is late or a rig stops during the wait."""

    policy: Policy
    rigs: Sequence[Rig]
    seconds: float

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        try:
            return call_with_deadline(
                self.seconds, lambda: get_decisions(self.policy, batch), self._require_ready
            )
        except DeadlineError:
            raise late_decision_fault(self.seconds) from None

    def _require_ready(self) -> None:
        for rig in self.rigs:
            rig.require_ready()
