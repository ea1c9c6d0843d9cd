"""The folder `showharness` in a LeRobot export, which holds what LeRobot's own files cannot.

LeRobot ignores the folder. It has every episode's header and rows, and the pictures of the steps
that did not become frames. "Frame" is LeRobot's word for a step.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from showharness.data.episodes import Episode
from showharness.data.exchange.exported_episodes import ExportedEpisode, write_pictures
from showharness.data.exchange.source_files import load_json_lines
from showharness.data.schema import Step
from showharness.files import explain_invalid

EXTRAS_FOLDER = "showharness"
EXTRAS_FILE = f"{EXTRAS_FOLDER}/episodes.jsonl"


class ExportedSegment(BaseModel):
    """Says which steps of one of our episodes became a LeRobot episode."""

    episode_index: NonNegativeInt
    """The number of the LeRobot episode."""
    steps: list[NonNegativeInt]
    """For each frame, the number of its step in our episode."""
    sha256: str
    """The `frames_digest` of the LeRobot episode, which shows whether it was changed later."""


class SegmentedEpisode(ExportedEpisode):
    """A line of `EXTRAS_FILE`. A row has paths of pictures only if it is in no segment."""

    version: Literal[1] = 1
    """This format's own version, which is independent of the Alpaca export's."""
    segments: list[ExportedSegment]


def append_extras(
    episode: Episode, steps: Sequence[Step], segments: list[ExportedSegment], out: Path
) -> None:
    """Add an episode to the folder `showharness` of the export `out`."""
    folder = out / EXTRAS_FOLDER
    folder.mkdir(exist_ok=True)
    in_frames = {number for segment in segments for number in segment.steps}
    rows = episode.table().to_pylist()
    for number, step in enumerate(steps):
        if number not in in_frames:
            rows[number] |= write_pictures(episode.id, number, step, folder)
    line = SegmentedEpisode(id=episode.id, header=episode.header, rows=rows, segments=segments)
    with (out / EXTRAS_FILE).open("a", encoding="utf-8") as file:
        file.write(line.json_line())


def read_extras(export: Path) -> list[SegmentedEpisode]:
    """Return the episodes that the folder `showharness` of an export describes."""

    def validate(line: Any) -> SegmentedEpisode:
        with explain_invalid("The episode", "Export again"):
            return SegmentedEpisode.model_validate(line)

    return load_json_lines(export / EXTRAS_FILE, validate)
