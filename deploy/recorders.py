"""What a session tells each step to."""

from typing import Protocol

from showharness.data.schema import Outcome, Step
from showharness.progress import say


class Recorder(Protocol):
    def add(self, step: Step) -> None: ...
    def finish(self, outcome: Outcome) -> None: ...
    def discard(self) -> None: ...


class StepLog:
    """Prints the task, then a line a step."""

    def add(self, step: Step) -> None:
        number, move = len(step.observation.past) + 1, step.move
        if number == 1:
            say(step.observation.task)
        remark = move.reason if move.result == "ok" else f"{move.result}: {move.reason}"
        say(f"{number:>4}  {' '.join(step.action)}  {remark}".rstrip())

    def finish(self, outcome: Outcome) -> None:
        """The caller reports the outcome."""

    def discard(self) -> None:
        """Nothing was kept."""
