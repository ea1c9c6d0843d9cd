"""Episode after episode: what a step, a save, an undo and a discard do to the dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from showharness.data.journal import recover, unfinished
from showharness.data.seeds import SeedClaim
from showharness.deploy.session import MAX_STEPS, Session
from showharness.errors import ShowHarnessError
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.text import clean_task, read_text
from showharness.types import Decision, Move, Source
from showharness.units import Unit


@dataclass(frozen=True)
class Message:
    text: str = ""
    is_warning: bool = False


ENDED = {
    "done": Message("The task is done. Save the episode."),
    "max_steps": Message("The simulator's time is up. Discard it, or save it as failed.", True),
}


def read_tasks(file: Path) -> list[str]:
    if tasks := list(filter(None, map(clean_task, read_text(file).splitlines()))):
        return tasks
    raise ShowHarnessError(f"{file} holds no task. Write one on each line.")


class Recording:
    """Each episode gets the next unused seed's layout or, after a given `seed`, the very next."""

    session: Session

    def __init__(
        self, rig: Rig, out: Path, seed: int | None, step_size: StepSize, tasks: Sequence[str] = ()
    ) -> None:
        self._claim, self._has_given_seed = SeedClaim(out), seed is not None
        self.out, self.tasks, self.task_index = out, tasks, 0
        self.free = False
        """Whether steps are off the record."""
        self.message = Message("The first step starts an episode.")
        self._task = tasks[0] if tasks else ""
        self._discarded: tuple[Session, Callable[[], None]] | None = None
        self._begin(rig, seed or 0, step_size)
        self.unfinished = len(unfinished(out))

    def step(self, decision: Decision, free: bool = False) -> Move:
        if free or self.free:
            move = self.session.drive(decision)
        elif self.session.steps < MAX_STEPS - 1:
            move, self._discarded = self.session.step(decision), None
        else:
            raise ShowHarnessError(f"An episode holds at most {MAX_STEPS:,} steps. Save it.")
        fine = move.result == "ok"
        self.message = Message() if fine else Message(f"{move.result.title()}: {move.reason}", True)
        if ending := self.session.rig.ending():
            self.message = ENDED[ending]
        return move

    def save(self, success: bool, source: Source) -> None:
        """The operator's word decides the outcome. Only a success ends with `DONE`."""
        if not (session := self.session).steps:
            raise ShowHarnessError("There is nothing to save. The first step starts an episode.")
        if success:
            session.observe()
            session.step(Decision((Unit.DONE,) * session.rig.setup.arms, source))
        doubtful = success and session.rig.succeeded() is False
        session.finish("done" if success else "abandoned", success)
        remark = " The simulator did not see the task done." if doubtful else ""
        verdict = "" if success else " as failed"
        self.message = Message(f"Saved {session.steps} step(s){verdict}.{remark}", doubtful)
        self._next()

    def discard(self) -> None:
        self.message = Message("There was nothing to discard. This is the next layout.")
        if steps := self.session.steps:
            restore = self.session.rig.snapshot()
            self._discarded = (self.session, restore) if restore else None
            way_back = "Undo" if restore else "`showharness data restore`"
            self.message = Message(f"Discarded {steps} step(s). {way_back} brings them back.")
        self.session.discard()
        self._next()

    def undo(self) -> None:
        """Take back the last step or, straight after one, a discard."""
        if self._discarded:
            (session, restore), self._discarded = self._discarded, None
            session.resume()
            restore()
            self.session = session
            self.message = Message(f"The episode is back, with its {self.session.steps} step(s).")
        elif self.free:
            raise ShowHarnessError(
                "Moves off the record cannot be undone. Turn recording on first."
            )
        elif self.session.undo():
            self.message = Message("Undid a step.")
        else:
            self.message = Message("Took the step out, but could not put all back as it was.", True)

    def toggle_free(self) -> None:
        self.free = not self.free
        self.message = Message("Moves are off the record." if self.free else "Moves are recorded.")

    def set_task(self, text: str) -> None:
        """An empty text brings back the rig's own instruction. An episode keeps its one task."""
        self._task = clean_task(text)
        if self.session.steps:
            self.message = Message(f"From the next episode: {self._task or 'the usual task'}")
        else:
            self.session.task, self.message = self._task or self.session.instruction, Message()

    def turn_task(self, by: int) -> None:
        if not self.tasks:
            raise ShowHarnessError("There is no list of tasks. Give one with --tasks FILE.")
        self.task_index = (self.task_index + by) % len(self.tasks)
        self.set_task(self.tasks[self.task_index])

    def set_subtask(self, text: str) -> None:
        self.session.subtask = clean_task(text)

    def recover(self) -> None:
        self.message = Message(f"Recovered {recover(self.out)} episode(s), marked as failed.")
        self.unfinished = 0

    def close(self) -> None:
        """Hold the arms, and keep an episode that is under way, as failed."""
        self.session.rig.hold()
        self.session.finish("interrupted")
        self._claim.close()

    def _next(self) -> None:
        last = self.session
        self._begin(last.rig, last.seed + 1, last.step_size)

    def _begin(self, rig: Rig, first_seed: int, step_size: StepSize) -> None:
        (seed,) = self._claim.take(1, first_seed, exact=self._has_given_seed)
        self.session = Session(rig, seed, step_size, self.out)
        self.session.task = self._task or self.session.instruction
