"""What stands between a policy and a real arm, beside the limits: a deadline, and a person."""

from collections.abc import Sequence
from dataclasses import dataclass

from showharness.asking import Operator, confirm
from showharness.deploy.deadline import TIMEOUT_S, LateError, within
from showharness.errors import Fault
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation, Policy

DECLINED = "Stopped at your word. The arm is held."


@dataclass(frozen=True)
class Timed:
    """Gives up on a decision that comes too late to fit the scene, or when the rig is stopped."""

    policy: Policy
    rig: Rig
    seconds: float = TIMEOUT_S

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        try:
            return within(self.seconds, lambda: self.policy.decide(batch), self.rig.require_ready)
        except LateError:
            raise Fault(
                f"The policy gave no decision within {self.seconds:g} s. The arm is held. "
                "If it is only slow, `run` has --timeout."
            ) from None


@dataclass(frozen=True)
class Confirmed:
    """Asks before each unit."""

    policy: Policy
    rig: Rig
    operator: Operator

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        decisions = self.policy.decide(batch)
        for decision in decisions:
            if not decision.halt and not confirm(self.operator, f"{' '.join(decision.action)}?"):
                raise Fault(DECLINED)
        for camera in self.rig.cameras.values():
            camera.read()  # one may have failed while the question stood
        return decisions
