"""Decides when to ask a hosted model again, and when to give up."""

import random
import time

BACK_OFF_S = 0.5
"""The seconds to pause after a busy server's first failure. The pause doubles with each failure."""
MAX_BACK_OFF_S = 8.0
"""The seconds at which the pause stops doubling."""
JITTER_RANGE = (0.75, 1.25)
"""Each pause is multiplied by a random factor in this range, so clients do not retry together."""


class RetrySchedule:
    """The retries of one question.

    A bad reply is the model's failure, and counts as one attempt. A request to a busy server does
    not count as an attempt, but its time counts towards the timeout.

    Args:
        attempts: The number of bad replies after which to give up.
        timeout: The seconds from now after which to give up.
    """

    def __init__(self, attempts: int, timeout: float) -> None:
        self.deadline = time.monotonic() + timeout
        self._attempts = attempts
        self._timeout = timeout
        self._bad_replies = 0
        self._bad_reply_seconds = 0.0
        self._back_off = 0.0
        self._causes: list[str] = []

    def record_bad_reply(self, cause: str, seconds: float) -> None:
        """Count a reply that took `seconds` and was refused. The next request needs no pause."""
        self._bad_replies += 1
        self._bad_reply_seconds += seconds
        self._back_off = 0
        self._causes.append(f"its reply was refused, as {cause}")

    def record_busy_server(self, cause: str) -> None:
        """Lengthen the pause, after a request that got no reply."""
        self._back_off = min(2 * self._back_off, MAX_BACK_OFF_S) if self._back_off else BACK_OFF_S
        self._causes.append(cause)

    def next_delay(self, not_before: float) -> float | None:
        """Return the seconds to wait before the next request, or None to give up.

        Args:
            not_before: The time until which the server asked us to wait, by `time.monotonic`.
        """
        time_left = self.deadline - time.monotonic()
        server_delay = max(0, not_before - time.monotonic())
        if self._bad_replies >= self._attempts or time_left <= server_delay:
            return None
        if self._back_off and time_left < BACK_OFF_S:
            return None
        # Pause for at most half of the time that is left, so that a reply can have the rest.
        pause = min(self._back_off * random.uniform(*JITTER_RANGE), time_left / 2)
        return max(server_delay, pause)

    def explain_failure(self, not_before: float) -> tuple[str, bool]:
        """Return why there is no answer, and whether the server is the cause and not the model."""
        if self._bad_replies >= self._attempts:
            return f"{self._causes[-1]}, in the last of {self._attempts} attempt(s)", False
        last_distinct_causes = dict.fromkeys(self._causes[-2:])
        cause = ", and then ".join(last_distinct_causes) or "the server is busy"
        delay = not_before - time.monotonic()
        if delay > 0:
            return f"{cause}. --timeout leaves no time to wait {delay:.1f} s and ask again", True
        # The server is the cause, unless bad replies took at least half of the timeout.
        is_outage = self._bad_reply_seconds < self._timeout / 2
        return f"{cause}. --timeout leaves no time to ask again", is_outage
