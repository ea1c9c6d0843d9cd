"""A deadline for a policy that drives a real arm."""

from collections.abc import Sequence
from dataclasses import dataclass

from showharness.deploy.deadline import LateError, within
from showharness.deploy.decisions import decide
from showharness.deploy.safeguards import too_late
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation, Policy


@dataclass(frozen=True)
class Timed:
    """Gives up on a decision that comes too late to fit the scene, or when a rig is stopped."""

    policy: Policy
    rigs: Sequence[Rig]
    seconds: float

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        try:
            return within(self.seconds, lambda: decide(self.policy, batch), self._require_ready)
        except LateError:
            raise too_late(self.seconds) from None

    def _require_ready(self) -> None:
        for rig in self.rigs:
            rig.require_ready()
