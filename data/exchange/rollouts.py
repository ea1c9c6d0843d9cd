"""The types that the reader of each format passes to the importer.

`data/exchange/__init__.py` defines the terms rollout, token, unit and "the original".
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from showharness.data.schema import EpisodeHeader, Step
from showharness.errors import ShowHarnessError


@dataclass(frozen=True)
class EpisodeDraft:
    """A rollout that was read and converted to our steps, but is not yet saved."""

    id: str
    """The same rollout always gets the same id, so it is never imported twice."""
    header: EpisodeHeader
    steps: list[Step]
    table_z: float | None = None
    """The z of the table top in the robot's base frame, in metres, if the source recorded it."""


@dataclass(frozen=True)
class SourceRollout:
    """A rollout that was found, but not yet read."""

    folder: Path
    """Names the rollout in messages. It is the id for an episode that has no folder."""
    read: Callable[[], EpisodeDraft]
    """Reads and converts the rollout. The importer calls it later, so that only one rollout is in
    memory at a time."""
    robot: str = ""
    """The original's name for the robot, or empty if it is not known."""


class TokenConversionError(ShowHarnessError):
    """A rollout's tokens cannot be converted to units.

    The error holds the episode's id, so that an earlier import of the same rollout can be found.
    """

    def __init__(self, cause: ShowHarnessError, episode_id: str) -> None:
        super().__init__(str(cause))
        self.episode_id = episode_id
