"""The record of one request to a hosted model, and the transcript file that collects them."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class HostedExchange:
    """One request and its reply. The fields are filled in as the request proceeds."""

    model: str
    request: str
    """The text that was sent."""
    reply: str | None = None
    """None if no reply came."""
    reasoning: str | None = None
    """The reasoning that the server returned apart from the reply, if it returned any."""
    refused: str | None = None
    """Why we refused the reply, or None if we did not."""
    error: str | None = None
    """Why the request failed, or None if it did not."""
    tokens: int = 0
    seconds: float = 0

    def append_to(self, transcript: Path, place: Mapping[str, int]) -> None:
        """Add a line of JSON to a transcript. `place` has the episode's seed and step, if known."""
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        transcript.parent.mkdir(parents=True, exist_ok=True)
        with transcript.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"version": 1, "time": time.time(), **place, **fields}) + "\n")
