"""Checks the cameras against the calibration, and tells the operator what it finds."""

import time

from showharness.errors import Fault
from showharness.gumi.message import StatusMessage
from showharness.gumi.recording import DatasetRecording

CAMERA_CHECK_INTERVAL_S = 1.0
"""The time between two checks of a camera that has moved.

Checks are not more frequent, because key presses must wait during a check.
"""


class DriftChecker:
    """Keeps the list of the cameras that have moved. Only the rig's thread may use it.

    The cameras are checked at the start, at the home pose and before a policy drives, and then
    repeatedly for as long as any camera differs.
    """

    def __init__(self, recording: DatasetRecording) -> None:
        self._recording = recording
        self.drifts = recording.session.rig.drifts()
        """The cameras that differ from the calibration."""
        self._checked_at = time.monotonic()
        if self.drifts:
            recording.message = StatusMessage(self._describe_drift(), is_warning=True)

    def require(self) -> None:
        """Raise `Fault` if the cameras do not allow a policy or an agent to move the arm.

        An agent is a program that uses the operator API. A refusal also updates `drifts`.
        """
        try:
            self._recording.session.safeguards.require_cameras()
        except Fault:
            self.drifts = self._recording.session.rig.drifts()
            if self.drifts:
                raise Fault(self._describe_drift()) from None
            raise

    def check_and_require(self) -> None:
        """Compare the cameras with the calibration again, and then call `require`."""
        self.drifts = self._recording.session.rig.drifts()
        self.require()

    def accept(self) -> None:
        """Accept a moved camera.

        Only a person may do this, so the API must never call this method.
        """
        rig = self._recording.session.rig
        rig.accept_cameras()
        self.drifts = rig.drifts()
        self._recording.message = StatusMessage("The moved camera is accepted until you quit.")

    def check_if_due(self) -> None:
        """While a camera differs, call `check` at intervals."""
        if self.drifts and time.monotonic() >= self._checked_at + CAMERA_CHECK_INTERVAL_S:
            self.check()

    def check(self) -> None:
        """Compare the cameras with the calibration, and tell the operator if the result is new."""
        had_drifts = bool(self.drifts)
        self.drifts = self._recording.session.rig.drifts()
        self._checked_at = time.monotonic()
        if self.drifts and not had_drifts:
            self._recording.message = StatusMessage(self._describe_drift(), is_warning=True)
        elif had_drifts and not self.drifts:
            self._recording.message = StatusMessage("The cameras match the calibration again.")

    def _describe_drift(self) -> str:
        """Return a message that names the worst camera problem and its fix.

        Two swapped cameras are worse than a moved camera, because a swap cannot be accepted.
        """
        worst = max(self.drifts, key=lambda drift: drift.swapped)
        fix = worst.fix if worst.swapped else "Put it back, or a person accepts it in the window."
        return f"{worst} No policy or agent moves the arm. {fix}"
