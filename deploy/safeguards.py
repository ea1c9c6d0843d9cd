"""What a real rig asks of a decision that is not a person's key, beside the limits."""

import time

from showharness.deploy.deadline import TIMEOUT_S
from showharness.errors import Fault
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Source

AT_THE_KEYS: tuple[Source, ...] = ("human", "intervention")


def too_late(seconds: float) -> Fault:
    return Fault(
        f"The policy gave no decision within {seconds:g} s of its observation, so the scene may "
        "have changed. The arm is held. If it is only slow, raise --timeout, or in Python use "
        "load_policy(policy, rig, timeout=...).driving(sessions)."
    )


class Safeguards:
    """Of one session. A simulated rig passes them all."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._compared = rig, False
        self._looked: float | None = None
        self.timeout = TIMEOUT_S
        """The most seconds from an observation to a step."""

    def looked(self) -> None:
        """The scene was just observed, or a person who sees it has agreed to the next step."""
        self._looked = time.monotonic()

    def require_cameras(self) -> None:
        """They are compared with the calibration whenever a policy takes the arm."""
        self._rig.require_cameras(compare=not self._compared)
        self._compared = True

    def admit(self, decision: Decision) -> None:
        """A script that never observes has no observation that could be stale."""
        if decision.source in AT_THE_KEYS:
            self._compared = False
        elif self._rig.physical:
            self.require_cameras()
            if self._looked is not None and time.monotonic() - self._looked > self.timeout:
                raise too_late(self.timeout)
