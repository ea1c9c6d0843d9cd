"""The protocol by which a session reports its steps, and a recorder that prints them."""

from typing import Protocol

from showharness.data.schema import EpisodeOutcome, Step
from showharness.progress import print_status


class StepRecorder(Protocol):
    """Receives the steps of one episode, for example to save, print or score them."""

    def add(self, step: Step) -> None:
        """Record a step that has been executed, refused or interrupted."""

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Complete the record, because the episode has ended."""

    def discard(self) -> None:
        """Drop the record, because the episode has been abandoned."""


class StepPrinter:
    """A recorder that prints the task, and then one line for each step."""

    def add(self, step: Step) -> None:
        number = len(step.observation.past) + 1
        if number == 1:
            print_status(step.observation.task)
        move = step.move
        remark = move.reason if move.result == "ok" else f"{move.result}: {move.reason}"
        print_status(f"{number:>4}  {' '.join(step.action)}  {remark}".rstrip())

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Do nothing, because the caller reports the outcome."""

    def discard(self) -> None:
        """Do nothing, because nothing was stored."""
