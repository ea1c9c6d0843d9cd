"""Two checks before a policy moves a real arm: the cameras work, and the decision is not late."""

import time

from showharness.deploy.deadline import DEFAULT_TIMEOUT_S
from showharness.errors import Fault
from showharness.interpreters.rig import Rig
from showharness.types import Decision, DecisionSource

HUMAN_SOURCES: tuple[DecisionSource, ...] = ("human", "intervention")
"""The sources of a person's decisions, which skip the checks because the person sees the scene."""


def late_decision_fault(seconds: float) -> Fault:
    """Return the fault to raise when a decision takes longer than `seconds`."""
    return Fault(
        f"The policy gave no decision within {seconds:g} s of its observation, so the scene may "
        "have changed. The arm is held. If it is only slow, raise --timeout, or in Python use "
        "load_policy(policy, rig, timeout=...).driving(sessions)."
    )


class Safeguards:
    """The checks of one session, in addition to the rig's limits. A simulated rig passes them."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._cameras_compared = False
        self._observed_at: float | None = None
        self.timeout = DEFAULT_TIMEOUT_S
        """The most seconds between an observation and the step that is based on it."""

    def restart_deadline(self) -> None:
        """Note that the scene was just observed, by the cameras or by a person who approves."""
        self._observed_at = time.monotonic()

    def require_cameras(self) -> None:
        """Raise a `Fault` if a camera has failed, has moved or is swapped.

        The pictures are compared with the calibration once each time that a policy takes control.
        """
        self._rig.require_cameras(compare=not self._cameras_compared)
        self._cameras_compared = True

    def check_decision(self, decision: Decision) -> None:
        """Raise a `Fault` if the decision must not be executed.

        A person's decision always passes. It also makes the next `require_cameras` compare the
        pictures with the calibration again.
        """
        if decision.source in HUMAN_SOURCES:
            self._cameras_compared = False  # Compare again when a policy next takes control.
        elif self._rig.physical:
            self.require_cameras()
            if self._is_late():
                raise late_decision_fault(self.timeout)

    def _is_late(self) -> bool:
        if self._observed_at is None:  # A script that never observes has no deadline.
            return False
        return time.monotonic() - self._observed_at > self.timeout
