"""The clock by which a real arm's move is paced, and is judged to have stopped."""

import time

POLL_S = 0.005
"""The wait between two looks at a moving arm."""


class PolledClock:
    """Adds up the time between calls of `poll`. Each gap counts as `max_gap_s` at most.

    This program can pause, and so can an arm's feedback. By the wall clock, an arm that was not
    watched would seem to have stood still, and its next waypoint would be far ahead of it.
    """

    def __init__(self, max_gap_s: float = 0.1) -> None:
        self._max_gap_s = max_gap_s
        self.restart()

    def restart(self) -> None:
        self._polled_at, self._seconds = time.monotonic(), 0.0

    def poll(self) -> float:
        """Returns the seconds counted since the start."""
        now = time.monotonic()
        self._seconds += min(self._max_gap_s, now - self._polled_at)
        self._polled_at = now
        return self._seconds
