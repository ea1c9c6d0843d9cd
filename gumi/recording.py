"""Records one episode after another into a dataset: steps, saves, undos and discards."""

from collections.abc import Sequence
from pathlib import Path

from showharness.data.bin import delete_episodes, restore_episodes
from showharness.data.journal import recover_episodes, unfinished_journals
from showharness.deploy.session import MAX_STEPS, Session
from showharness.errors import ShowHarnessError
from showharness.gumi.closed_episode import ClosedEpisode, StepNote
from showharness.gumi.instructions import TaskChoice
from showharness.gumi.layouts import LayoutSeeds
from showharness.gumi.message import StatusMessage
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.text import clean_task
from showharness.types import Decision, DecisionSource, Move
from showharness.units import Unit

END_MESSAGES = {
    "done": StatusMessage("The task is done. Save the episode."),
    "max_steps": StatusMessage(
        "The simulator's time is up. Discard the episode, or save it as failed.", is_warning=True
    ),
}
"""What to tell the operator, for each reason why a simulator can end an episode."""


class DatasetRecording:
    """The episode that is being recorded, and the dataset that it will be added to.

    There is always an open `session`: saving or discarding one episode begins the next.

    Args:
        out: The dataset's folder, or None to save nothing.
        subtasks: The subtasks of an episode, in order. Each episode starts with the first.
    """

    session: Session
    notes: list[StepNote]
    """One for each step of the open episode."""
    subtask_index: int

    def __init__(
        self,
        rig: Rig,
        out: Path | None,
        seeds: LayoutSeeds,
        step_size: StepSize,
        task_choice: TaskChoice,
        subtasks: Sequence[str] = (),
    ) -> None:
        self.out = out
        self._seeds = seeds
        self.task_choice = task_choice
        self.subtasks = subtasks
        self.free_drive = False
        """Whether steps move the arms without being recorded."""
        self.message = StatusMessage("The first step starts an episode.")
        self._closed: ClosedEpisode | None = None
        """The last episode, until the next one has a step."""
        self._begin_episode(rig, seeds.take(seeds.first), step_size)
        self.unfinished = len(unfinished_journals(out)) if out else 0
        """The number of episodes that a crash left unfinished."""

    def step(self, decision: Decision, unrecorded: bool = False) -> Move:
        """Execute one step, and record it unless `unrecorded` or `free_drive` is set."""
        if unrecorded or self.free_drive:
            if self._closed:
                self._closed.has_moved_on = True
            move = self.session.step_unrecorded(decision)
        elif self.session.steps < MAX_STEPS - 1:  # the last step is kept for DONE
            move = self._record_step(decision)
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

    def simulator_disagrees(self, success: bool) -> bool:
        """Return whether saving would store an outcome that the simulator denies."""
        said = self.session.rig.succeeded()
        return bool(self.out and self.session.steps and said is not None and said != success)

    def save(self, success: bool, source: DecisionSource) -> None:
        """Save the episode and begin the next one.

        Args:
            success: The outcome to store. The simulator's verdict is stored beside it.
            source: Who is recorded as the source of the `DONE` step. Only a success ends with that
                step.
        """
        session = self.session
        if not session.steps:
            raise ShowHarnessError("There is nothing to save. The first step starts an episode.")
        disagrees = self.simulator_disagrees(success)
        if success:
            session.observe()
            session.step(Decision((Unit.DONE,) * session.rig.setup.arms, source))
        session.finish("done" if success else "abandoned", success)
        self._closed = ClosedEpisode.capture(session, self.notes, is_saved=bool(self.out))

        text = f"Saved {session.steps} step(s) as {'a success' if success else 'failed'}"
        text += ", although the simulator disagrees." if disagrees else "."
        if not self.out:
            text = "Nothing is saved without --out. This is the next episode."
        self.message = StatusMessage(text, is_warning=disagrees)
        self._begin_after(session, self._seeds.take(session.seed + 1))

    def discard(self) -> None:
        """Move the episode to the bin (the folder for deleted episodes), and begin the next one."""
        if self._closed and self._closed.is_saved:
            self._closed = None  # the operator has moved on, so the save stays
        elif self._closed:
            self._closed.is_last_layout = False
        text = self._discard() or "There was nothing to discard. This is the next layout."
        self.message = StatusMessage(text)
        self._begin_after(self.session, self._seeds.take(self.session.seed + 1))

    def retry(self) -> None:
        """Discard the episode, and begin its layout again.

        Directly after a save or a discard, begin the layout of that episode again.
        """
        closed = self._closed
        last = closed.session if closed and closed.is_last_layout else self.session
        again = "Put the scene back." if last.rig.physical else "This is the same layout again."
        self.message = StatusMessage(f"{again} {self._discard()}".strip())
        self._begin_after(last, self._seeds.take(last.seed, exact=True))

    def undo(self) -> None:
        """Remove the last step, and move the arms back.

        Directly after a save or a discard, take that back instead.
        """
        closed = self._closed
        if self.free_drive and (closed is None or closed.has_moved_on):
            raise ShowHarnessError(
                "Moves that were not recorded cannot be undone. Turn recording on first."
            )
        if closed is None:
            self._undo_step()
        elif closed.is_saved and not closed.is_scene_as_it_was():
            self._move_to_bin_or_back(closed)
        elif closed.restore_scene:
            self._reopen(closed)
        else:
            raise ShowHarnessError("The scene cannot be restored. See `showharness data restore`.")

    def toggle_free_drive(self) -> None:
        """Turn the recording of steps off, or back on."""
        if not self.out:
            raise ShowHarnessError("Nothing is recorded without --out.")
        self.free_drive = not self.free_drive
        text = "Moves are not recorded." if self.free_drive else "Moves are recorded."
        self.message = StatusMessage(text)

    def correct_task(self, text: str) -> None:
        """Set the instruction of this episode, also in the steps that it has already."""
        session = self.session
        self.task_choice.correct(text, session.instruction)
        session.relabel(self.task_choice.instruction)
        changed = f"All {session.steps} step(s) of this episode have the new task."
        self.message = StatusMessage(changed if session.steps else "")

    def select_task(self, text: str) -> None:
        """Set the instruction of all episodes from the next one that has no step yet."""
        self.task_choice.select(text)
        if self.session.steps:
            self.message = StatusMessage(f"From the next episode: {text}")
        else:
            self._choose_task()
            self.message = StatusMessage()

    def cycle_task(self, offset: int) -> None:
        """Select the next (1) or the previous (-1) instruction in the list of tasks."""
        self.select_task(self.task_choice.neighbour(offset))

    def set_subtask(self, text: str) -> None:
        """Set the subtask that is recorded with the following steps."""
        self.session.subtask = clean_task(text)

    def change_subtask(self, offset: int) -> None:
        """Go to the next (1) or the previous (-1) subtask in the list."""
        if not self.subtasks:
            raise ShowHarnessError("There is no list of subtasks. Give one with --subtasks FILE.")
        if not 0 <= self.subtask_index + offset < len(self.subtasks):
            raise ShowHarnessError(f"This is the {'last' if offset > 0 else 'first'} subtask.")
        self.subtask_index += offset
        self.session.subtask = self.subtasks[self.subtask_index]

    def recover_unfinished(self) -> None:
        """Add the episodes that a crash left unfinished to the dataset, as failures."""
        count = recover_episodes(self.out) if self.out else 0
        text = f"Recovered {count} episode(s), marked as failed."
        self.message = StatusMessage(text if count else "There is nothing to recover.")
        self.unfinished = 0

    def close(self) -> None:
        """Hold the arms still, and save an unfinished episode as a failure."""
        self.session.rig.hold()
        self.session.finish("interrupted", success=False)
        self._seeds.close()

    def _record_step(self, decision: Decision) -> Move:
        try:
            return self.session.step(decision)
        finally:
            if self.session.steps > len(self.notes):  # a step that was stopped is recorded too
                note = StepNote(decision.source, self.session.subtask, self.subtask_index)
                self.notes.append(note)
                self._closed = None

    def _undo_step(self) -> None:
        try:
            is_back = self.session.undo()
        finally:
            if len(self.notes) > self.session.steps:  # also if the move back was stopped
                self._restore_subtask(self.notes.pop())
        text = "Removed the step, but could not put everything back as it was."
        self.message = StatusMessage("Undid a step." if is_back else text, is_warning=not is_back)

    def _restore_subtask(self, note: StepNote) -> None:
        self.session.subtask, self.subtask_index = note.subtask, note.subtask_index

    def _discard(self) -> str:
        """Discard the open episode. Return a message, or "" if it had no step."""
        step_count = self.session.steps
        self.session.discard()
        if not step_count:
            return ""
        self._closed = ClosedEpisode.capture(self.session, self.notes, is_saved=False)
        how = "The undo key" if self._closed.restore_scene else "`showharness data restore`"
        return f"Discarded {step_count} step(s). {how} brings them back."

    def _reopen(self, closed: ClosedEpisode) -> None:
        self.session, self.notes, self._closed = closed.reopen(), closed.notes, None
        self._restore_subtask(self.notes[-1])
        text = f"The episode is open again, with its {self.session.steps} step(s)."
        self.message = StatusMessage(text + " It is not saved now." * closed.is_saved)

    def _move_to_bin_or_back(self, closed: ClosedEpisode) -> None:
        assert self.out and closed.session.episode_id
        move = restore_episodes if closed.is_in_bin else delete_episodes
        move(self.out, [closed.session.episode_id])
        closed.is_in_bin = not closed.is_in_bin
        closed.has_moved_on = True
        text = "The saved episode is back in the dataset."
        if closed.is_in_bin:
            text = "The scene has changed, so the saved episode is in the bin. Undo again keeps it."
        self.message = StatusMessage(text, is_warning=closed.is_in_bin)

    def _choose_task(self) -> None:
        self.task_choice.begin_episode(self.session.instruction)
        self.session.task = self.task_choice.instruction

    def _begin_after(self, previous: Session, seed: int) -> None:
        self._begin_episode(previous.rig, seed, previous.step_size)

    def _begin_episode(self, rig: Rig, seed: int, step_size: StepSize) -> None:
        self.session = Session(rig, seed, step_size, self.out)
        self._choose_task()
        self.session.subtask = self.subtasks[0] if self.subtasks else ""
        self.subtask_index = 0
        self.notes = []
