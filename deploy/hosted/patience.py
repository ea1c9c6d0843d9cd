"""When to put one question again, when to give it up, and who is then to blame."""

import random
import time
from dataclasses import dataclass, field

BACK_OFF_S, LONGEST_PAUSE_S = 0.5, 8.0
"""The first pause, which doubles, and its limit. Each varies by a quarter."""


@dataclass
class Patience:
    """A model has `attempts` replies, and a server has all of `timeout` seconds."""

    attempts: int
    timeout: float
    began: float = field(default_factory=lambda: time.monotonic())
    refusals: int = 0
    refused_s: float = 0
    """The time that the refused replies took."""
    pause: float = 0
    causes: list[str] = field(default_factory=list)

    @property
    def deadline(self) -> float:
        return self.began + self.timeout

    def refused(self, cause: str, seconds: float) -> None:
        self.refusals, self.refused_s, self.pause = self.refusals + 1, self.refused_s + seconds, 0
        self.causes.append(f"its reply was refused, as {cause}")

    def busy(self, cause: str) -> None:
        self.pause = min(2 * self.pause or BACK_OFF_S, LONGEST_PAUSE_S)
        self.causes.append(cause)

    def wait(self, not_before: float) -> float | None:
        """The seconds before the next request, or `None` if there is to be none.

        A pause takes at most half of the time that is left, so that a reply can have the rest.
        """
        left, asked = self.deadline - time.monotonic(), max(0, not_before - time.monotonic())
        if self.refusals >= self.attempts or left <= asked or (self.pause and left < BACK_OFF_S):
            return None
        return max(asked, min(self.pause * random.uniform(0.75, 1.25), left / 2))

    def verdict(self, not_before: float) -> tuple[str, bool]:
        """Why there is no answer, and whether the server is to blame."""
        if self.refusals >= self.attempts:
            return f"{self.causes[-1]}, in the last of {self.attempts} attempt(s)", False
        why = ", and then ".join(dict.fromkeys(self.causes[-2:])) or "the server is busy"
        if (asked := not_before - time.monotonic()) > 0:
            return f"{why}. --timeout leaves no time to wait {asked:.1f} s and ask again", True
        return f"{why}. --timeout leaves no time to ask again", self.refused_s < self.timeout / 2
