"""The messages that the recorder and the viewer show to the operator."""

import math
import time
from dataclasses import dataclass

DROPPED_WARNING_S = 3
"""How long the warning stays after a key press was dropped."""


@dataclass(frozen=True)
class StatusMessage:
    """What has just happened, or what to do next. A warning is drawn in another colour."""

    text: str = ""
    is_warning: bool = False


class DroppedPresses:
    """Counts the key presses that did nothing, to keep a warning on the screen for a while."""

    def __init__(self) -> None:
        self._last = 0, "", -math.inf
        """The count, the reason and the time. It is replaced as a whole, so it needs no lock."""

    def add(self, reason: str) -> None:
        """Count one press. The count starts again when the last warning has gone."""
        self._last = (self._last[0] + 1 if self.warning() else 1), reason, time.monotonic()

    def warning(self) -> str:
        """Return the text to show now, or "" if no press was dropped lately."""
        count, reason, dropped_at = self._last
        if time.monotonic() > dropped_at + DROPPED_WARNING_S:
            return ""
        return f"{count} key {'press was' if count == 1 else 'presses were'} dropped: {reason}."
