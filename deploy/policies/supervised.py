"""What stands between a policy and a real arm, beside the limits: a deadline, and a person."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass

from showharness.asking import Operator, confirm
from showharness.errors import Fault
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation, Policy

TIMEOUT_S = 30.0
POLL_S = 0.05
DECLINED = "Stopped at your word. The arm is held."


@dataclass(frozen=True)
class Timed:
    """Gives up on a decision that comes too late to fit the scene, or when the rig is stopped."""

    policy: Policy
    rig: Rig
    seconds: float = TIMEOUT_S

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        answer, deadline = Future[list[Decision]](), time.monotonic() + self.seconds
        threading.Thread(target=self._think, args=(batch, answer), daemon=True).start()
        while not wait([answer], POLL_S).done:
            self.rig.require_ready()
            if time.monotonic() > deadline:
                raise Fault(
                    f"The policy gave no decision within {self.seconds:g} s. The arm is held. "
                    "If it is only slow, `run` has --timeout."
                )
        return answer.result()

    def _think(self, batch: Sequence[Observation], answer: Future[list[Decision]]) -> None:
        try:
            answer.set_result(self.policy.decide(batch))
        except Exception as error:  # for `decide` to raise
            answer.set_exception(error)


@dataclass(frozen=True)
class Confirmed:
    """Asks before each unit."""

    policy: Policy
    rig: Rig
    operator: Operator

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        decisions = self.policy.decide(batch)
        for decision in decisions:
            if not confirm(self.operator, f"{' '.join(decision.action)}?"):
                raise Fault(DECLINED)
        for camera in self.rig.cameras.values():
            camera.read()  # one may have failed while the question stood
        return decisions
