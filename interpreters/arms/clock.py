"""A clock that skips pauses, for pacing a real arm's move and for detecting that it stopped."""

import time

POLL_S = 0.005
"""The time between two polls of a moving arm, in seconds."""


class PolledClock:
    """A stopwatch that counts at most `max_gap_s` seconds between two calls of `poll`.

    This program can pause, and so can an arm's feedback. By the wall clock, the arm would then seem
    to have stood still for the whole pause, and its next waypoint would be far ahead of it.
    """

    def __init__(self, max_gap_s: float = 0.1) -> None:
        self._max_gap_s = max_gap_s
        self.restart()

    def restart(self) -> None:
        """Start counting again from zero."""
        self._polled_at = time.monotonic()
        self._seconds = 0.0

    def poll(self) -> float:
        """Return the seconds counted since the last restart."""
        now = time.monotonic()
        self._seconds += min(self._max_gap_s, now - self._polled_at)
        self._polled_at = now
        return self._seconds
