"""Renders an HTML page with the player, which needs no other file and no network."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import jinja2

from showharness.data.video import FPS
from showharness.deploy.traces import DecisionTrace, StepTrace
from showharness.units import Unit

MAX_VIDEO_BYTES = 50_000_000
"""The limit on the total size of one page's videos. The videos of failures have priority."""


@dataclass(frozen=True)
class PlayerClip:
    """One episode, as the page's player needs it. `templates/player.js` reads these fields."""

    title: str
    """Which episode this is, such as its policy, shift and seed."""
    instruction: str
    success: bool
    verdict: str
    """A few words on how the episode ended, such as the cause of a failure."""
    steps: list[StepTrace]
    video: Path | None
    model_video: Path | None
    label_name: str
    """Who gave the steps' labels: "expert" or "recorded"."""
    departure: int | None = None
    """The index of the first lasting departure from the expert."""
    halt: str = ""
    halting_decision: DecisionTrace | None = None
    commands: dict[str, str] = field(default_factory=dict)
    """Commands that repeat the episode, by what they do."""


def render_page(template: str, clips: Sequence[PlayerClip], **context: object) -> str:
    """Fill in a file of `templates/`, with the clips for its player and the variables `context`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    # Jinja's default sorts the keys, which would change the order of the units in the player.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["percent"] = "{:.0%}".format
    encoder = _ClipEncoder(clips)
    player = {"clips": [encoder.encode(clip) for clip in clips], "fps": FPS}
    return environment.get_template(template).render(
        context, clips=clips, player=player | {"lines": list(encoder.line_numbers)}
    )


class _ClipEncoder:
    """Turns clips into JSON values. Prompts repeat most lines, so each line is stored only once."""

    def __init__(self, clips: Sequence[PlayerClip]) -> None:
        self.line_numbers: dict[str, int] = defaultdict(count().__next__)
        self._videos = _encode_videos(clips)

    def encode(self, clip: PlayerClip) -> dict[str, Any]:
        return vars(clip) | {
            "video": self._videos.get(clip.video),
            "model_video": self._videos.get(clip.model_video),
            "steps": [self._encode_step(clip, index) for index in range(len(clip.steps))],
            "halting_decision": self._encode_decision(clip.halting_decision or DecisionTrace()),
        }

    def _encode_step(self, clip: PlayerClip, index: int) -> dict[str, Any]:
        step = clip.steps[index]
        marks = {
            "grasp": Unit.GRASP in step.action,
            "release": Unit.RELEASE in step.action,
            "blocked": step.result != "ok",
            "changed": bool(step.decision.changes),
            "departure": index == clip.departure,
            "differs": step.differs,
        }
        return vars(step) | {
            "decision": self._encode_decision(step.decision),
            "marks": [name for name, applies in marks.items() if applies],
        }

    def _encode_decision(self, decision: DecisionTrace) -> dict[str, Any]:
        return vars(decision) | {
            "prompt": self._encode_text(decision.prompt),
            "changes": [str(change) for change in decision.changes],
            "exchanges": [
                asdict(exchange) | {"request": self._encode_text(exchange.request)}
                for exchange in decision.exchanges
            ],
        }

    def _encode_text(self, text: str) -> list[int]:
        return [self.line_numbers[line] for line in text.split("\n")] if text else []


def _encode_videos(clips: Sequence[PlayerClip]) -> dict[Path | None, str]:
    """Return, in base64 and by path, as many of the clips' videos as fit on a page."""
    videos: dict[Path | None, str] = {}
    total_bytes = 0
    for clip in sorted(clips, key=lambda clip: clip.success):  # failures first
        for video in (clip.model_video, clip.video):
            if video and video.is_file():
                total_bytes += video.stat().st_size
                if total_bytes > MAX_VIDEO_BYTES:
                    return videos
                videos[video] = base64.b64encode(video.read_bytes()).decode()
    return videos
