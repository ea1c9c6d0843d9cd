"""The protocol by which a session reports its steps."""

from typing import Protocol

from showharness.data.schema import EpisodeOutcome, Step


class StepRecorder(Protocol):
    """Receives the steps of one episode, for example to save, print or score them."""

    def add(self, step: Step) -> None:
        """Record a step that has been executed, refused or interrupted."""

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Complete the record, because the episode has ended."""

    def discard(self) -> None:
        """Drop the record, because the episode has been abandoned."""
