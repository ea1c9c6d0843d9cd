"""The viewer's state: the episode and the step that it shows, and the edits that it can undo."""

from collections.abc import Callable
from pathlib import Path

from showharness.data import editing
from showharness.data.bin import delete_episodes, restore_episodes
from showharness.data.episodes import EPISODES_FOLDER, Episode, episode_file_names
from showharness.errors import ShowHarnessError
from showharness.gumi.message import StatusMessage

MAX_UNDOS = 10


class DatasetEditor:
    """Moves through a dataset and edits it. Each edit is written to the disk at once."""

    episode_index: int
    episode_count: int
    step_index: int

    def __init__(self, episode: Episode, editable: bool) -> None:
        self._folder = episode.path.parents[1]
        self._editable = editable
        self._undo_stack: list[Callable[[], Episode]] = []
        """Each function reverses one edit, and returns the episode to show afterwards."""
        self.message = StatusMessage()
        self.is_deleted = False
        """Whether the shown episode is in the bin, the dataset's folder for deleted episodes.

        A deleted episode is still shown if the dataset has no other episode.
        """
        self._show(episode, 0)

    @property
    def at_last_step(self) -> bool:
        """Whether the step that is shown is the episode's last."""
        return self.step_index == len(self.steps) - 1

    def seek(self, step_index: int) -> None:
        """Go to a step of this episode, or to the nearest step that exists."""
        self.step_index = min(max(step_index, 0), len(self.steps) - 1)

    def change_episode(self, offset: int) -> None:
        """Go `offset` episodes forward, or back if it is negative."""
        names = episode_file_names(self._folder)
        if not names:
            return
        # The index changes first, so that the next call can skip an episode that cannot be read.
        self.episode_index = min(max(self.episode_index + offset, 0), len(names) - 1)
        self._show(Episode.open(self._folder / EPISODES_FOLDER / names[self.episode_index]), 0)

    def relabel(self, task: str) -> None:
        """Replace the episode's instruction."""
        self._edit("Relabelled.", lambda episode: editing.relabel(episode, task))

    def set_subtask(self, subtask: str) -> None:
        """Set the subtask from the shown step to the last step before the subtask changes."""
        self._edit(
            "Set the subtask, up to where the next one begins.",
            lambda episode: editing.set_subtask(episode, self.step_index, subtask),
        )

    def toggle_outcome(self) -> None:
        """Mark a successful episode as failed, or a failed one as successful."""
        success = not self.episode.header.outcome.success
        self._edit("Marked.", lambda episode: editing.mark_outcome(episode, success))

    def toggle_excluded(self) -> None:
        """Exclude the shown step from training, or include it again."""
        excluded = not self.steps[self.step_index].excluded
        self._edit("", lambda episode: editing.exclude_step(episode, self.step_index, excluded))

    def trim_before(self) -> None:
        """Remove all steps before the shown one."""
        count = self.step_index
        if count:
            self._trim(slice(count, None), count)
            self.seek(0)

    def trim_after(self) -> None:
        """Remove all steps after the shown one."""
        count = len(self.steps) - self.step_index - 1
        if count:
            self._trim(slice(-count), count)

    def delete_episode(self) -> None:
        """Move the episode to the dataset's bin, and show the episode that takes its place."""
        self._require_editable()
        episode = self.episode
        delete_episodes(self._folder, [episode.id])

        def restore_episode() -> Episode:
            restore_episodes(self._folder, [episode.id])
            return episode

        self._push_undo(restore_episode)
        self.is_deleted = True
        self.message = StatusMessage("Moved an episode to the bin.")
        self.change_episode(0)

    def undo(self) -> None:
        """Reverse the last edit, and show its episode."""
        if not self._undo_stack:
            raise ShowHarnessError("There is no edit to undo.")
        reverse_edit = self._undo_stack.pop()
        self._show(reverse_edit(), self.step_index)
        self.message = StatusMessage("Undone.")

    def _trim(self, steps_to_keep: slice, removed_count: int) -> None:
        message = f"Cut {removed_count} step(s)."
        self._apply(message, lambda episode: editing.trim(episode, steps_to_keep))

    def _edit(self, message: str, change: Callable[[Episode], Episode]) -> None:
        self._apply(message, lambda episode: (change(episode), episode.path))

    def _apply(self, message: str, change: Callable[[Episode], tuple[Episode, Path]]) -> None:
        """Make a change, which returns the new episode and a file that has the old pictures."""
        self._require_editable()
        episode, rows = self.episode, self.episode.table()
        changed, pictures_from = change(episode)
        self._show(changed, self.step_index)
        self._push_undo(editing.prepare_undo(episode, rows, pictures_from))
        self.message = StatusMessage(message)

    def _push_undo(self, reverse_edit: Callable[[], Episode]) -> None:
        self._undo_stack = [*self._undo_stack, reverse_edit][-MAX_UNDOS:]

    def _require_editable(self) -> None:
        if not self._editable:
            raise ShowHarnessError(
                "This dataset is on the Hub. To edit it, make a copy with `data merge --out`."
            )
        if self.is_deleted:
            raise ShowHarnessError("This episode is in the bin. Undo brings it back.")

    def _show(self, episode: Episode, step_index: int) -> None:
        self.steps = episode.steps()
        self.episode = episode
        self.is_deleted = False
        names = episode_file_names(self._folder)
        self.episode_index = names.index(episode.path.name)
        self.episode_count = len(names)
        self.seek(step_index)
