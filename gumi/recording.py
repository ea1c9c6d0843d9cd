"""Records one episode after another into a dataset: steps, saves, undos and discards."""

from collections.abc import Callable, Sequence
from pathlib import Path

from showharness.data.journal import recover_episodes, unfinished_journals
from showharness.data.seeds import SeedClaim
from showharness.deploy.session import MAX_STEPS, Session
from showharness.errors import ShowHarnessError
from showharness.gumi.message import StatusMessage
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.text import clean_task, read_text
from showharness.types import Decision, DecisionSource, Move
from showharness.units import Unit

END_MESSAGES = {
    "done": StatusMessage("The task is done. Save the episode."),
    "max_steps": StatusMessage(
        "The simulator's time is up. Discard the episode, or save it as failed.", is_warning=True
    ),
}
"""What to tell the operator, for each reason why a simulator can end an episode."""


def read_tasks(file: Path) -> list[str]:
    """Return the instructions in a text file, which has one on each line."""
    lines = [clean_task(line) for line in read_text(file).splitlines()]
    tasks = [line for line in lines if line]
    if not tasks:
        raise ShowHarnessError(f"{file} holds no task. Write one on each line.")
    return tasks


class DatasetRecording:
    """The episode that is being recorded, and the dataset that it will be added to.

    There is always an open `session`: saving or discarding one episode begins the next.

    Args:
        out: The dataset's folder.
        seed: The first episode's seed, from which the later seeds count up. With None, each episode
            gets the next seed that is not used yet.
        tasks: A list of instructions that the operator can choose from.
    """

    session: Session

    def __init__(
        self, rig: Rig, out: Path, seed: int | None, step_size: StepSize, tasks: Sequence[str] = ()
    ) -> None:
        self._seed_claim = SeedClaim(out)
        self._has_given_seed = seed is not None
        self.out = out
        self.tasks = tasks
        self.task_index = 0
        self.free_drive = False
        """Whether steps move the arms without being recorded."""
        self.message = StatusMessage("The first step starts an episode.")
        self._task = tasks[0] if tasks else ""
        """The instruction for new episodes.

        If it is empty, they get the rig's default instruction.
        """
        self._last_discard: tuple[Session, Callable[[], None]] | None = None
        """The episode that was just discarded, and a function that restores its scene."""
        self._begin_episode(rig, seed or 0, step_size)
        self.unfinished = len(unfinished_journals(out))
        """The number of episodes that a crash left unfinished."""

    def step(self, decision: Decision, unrecorded: bool = False) -> Move:
        """Execute one step, and record it unless `unrecorded` or `free_drive` is set."""
        if unrecorded or self.free_drive:
            move = self.session.step_unrecorded(decision)
        elif self.session.steps < MAX_STEPS - 1:  # the last step is kept for DONE
            move = self.session.step(decision)
            self._last_discard = None
        else:
            raise ShowHarnessError(f"An episode holds at most {MAX_STEPS:,} steps. Save it.")

        end_reason = self.session.rig.ending()
        if end_reason:
            self.message = END_MESSAGES[end_reason]
        elif move.result == "ok":
            self.message = StatusMessage()
        else:
            self.message = StatusMessage(f"{move.result.title()}: {move.reason}", is_warning=True)
        return move

    def save(self, success: bool, source: DecisionSource) -> None:
        """Save the episode and begin the next one.

        Args:
            success: The outcome to store, even if the simulator disagrees.
            source: Who is recorded as the source of the `DONE` step. Only a success ends with that
                step.
        """
        session = self.session
        if not session.steps:
            raise ShowHarnessError("There is nothing to save. The first step starts an episode.")
        if success:
            session.observe()
            session.step(Decision((Unit.DONE,) * session.rig.setup.arms, source))
        simulator_disagrees = success and session.rig.succeeded() is False  # None means unknown
        session.finish("done" if success else "abandoned", success)

        text = f"Saved {session.steps} step(s)"
        if simulator_disagrees:
            text += " as a success, although the simulator says that the task is not done."
        else:
            text += "." if success else " as failed."
        self.message = StatusMessage(text, is_warning=simulator_disagrees)
        self._begin_next_episode()

    def discard(self) -> None:
        """Move the episode to the bin (the folder for deleted episodes), and begin the next one."""
        step_count = self.session.steps
        if step_count:
            restore_scene = self.session.rig.snapshot()
            self._last_discard = (self.session, restore_scene) if restore_scene else None
            how_to_restore = "The undo key" if restore_scene else "`showharness data restore`"
            self.message = StatusMessage(
                f"Discarded {step_count} step(s). {how_to_restore} brings them back."
            )
        else:
            self.message = StatusMessage("There was nothing to discard. This is the next layout.")
        self.session.discard()
        self._begin_next_episode()

    def undo(self) -> None:
        """Remove the last step, and move the arms back.

        Directly after a discard, resume the discarded episode instead.
        """
        if self._last_discard:
            session, restore_scene = self._last_discard
            self._last_discard = None
            session.resume()
            restore_scene()
            self.session = session
            self.message = StatusMessage(f"The episode is back, with its {session.steps} step(s).")
        elif self.free_drive:
            raise ShowHarnessError(
                "Moves that were not recorded cannot be undone. Turn recording on first."
            )
        elif self.session.undo():
            self.message = StatusMessage("Undid a step.")
        else:
            text = "Removed the step, but could not put everything back as it was."
            self.message = StatusMessage(text, is_warning=True)

    def toggle_free_drive(self) -> None:
        """Turn the recording of steps off, or back on."""
        self.free_drive = not self.free_drive
        text = "Moves are not recorded." if self.free_drive else "Moves are recorded."
        self.message = StatusMessage(text)

    def set_task(self, text: str) -> None:
        """Set the instruction. An empty text brings back the rig's default instruction.

        An episode has only one instruction, so an episode that already has steps is not changed.
        The new instruction then applies from the next episode.
        """
        self._task = clean_task(text)
        if self.session.steps:
            self.message = StatusMessage(f"From the next episode: {self._task or 'the usual task'}")
        else:
            self.session.task = self._task or self.session.instruction
            self.message = StatusMessage()

    def cycle_task(self, offset: int) -> None:
        """Go to the next (1) or the previous (-1) instruction in `tasks`."""
        if not self.tasks:
            raise ShowHarnessError("There is no list of tasks. Give one with --tasks FILE.")
        self.task_index = (self.task_index + offset) % len(self.tasks)
        self.set_task(self.tasks[self.task_index])

    def set_subtask(self, text: str) -> None:
        """Set the subtask that is recorded with the following steps."""
        self.session.subtask = clean_task(text)

    def recover_unfinished(self) -> None:
        """Add the episodes that a crash left unfinished to the dataset, as failures."""
        self.message = StatusMessage(
            f"Recovered {recover_episodes(self.out)} episode(s), marked as failed."
        )
        self.unfinished = 0

    def close(self) -> None:
        """Hold the arms still, and save an unfinished episode as a failure."""
        self.session.rig.hold()
        self.session.finish("interrupted")
        self._seed_claim.close()

    def _begin_next_episode(self) -> None:
        previous = self.session
        self._begin_episode(previous.rig, previous.seed + 1, previous.step_size)

    def _begin_episode(self, rig: Rig, first_seed: int, step_size: StepSize) -> None:
        (seed,) = self._seed_claim.take(1, first_seed, exact=self._has_given_seed)
        self.session = Session(rig, seed, step_size, self.out)
        self.session.task = self._task or self.session.instruction
