"""Where the viewer is in a dataset, and the edits made there."""

from collections.abc import Callable

from showharness.data import editing
from showharness.data.bin import delete, restore
from showharness.data.episodes import EPISODES, Episode, episode_names
from showharness.errors import ShowHarnessError
from showharness.gumi.recording import Message

UNDO_DEPTH = 10


class Review:
    """Each edit is on the disk as soon as it is made."""

    number: int

    def __init__(self, episode: Episode, editable: bool) -> None:
        self._folder, self._editable = episode.path.parents[1], editable
        self._undos: list[Callable[[], Episode]] = []
        self.message = Message()
        self.dropped = False
        """Whether the episode on show is in the bin, as the last one stays on show."""
        self._show(episode, 0)

    def seek(self, index: int) -> None:
        self.index = min(max(index, 0), len(self.steps) - 1)

    def turn(self, by: int) -> None:
        """Go to another episode. One that cannot be read is passed over the next time."""
        if names := episode_names(self._folder):
            self.number = min(max(self.number + by, 0), len(names) - 1)
            self._show(Episode.open(self._folder / EPISODES / names[self.number]), 0)

    def relabel(self, task: str) -> None:
        self._edit("Relabelled.", lambda episode: editing.relabel(episode, task))

    def toggle_outcome(self) -> None:
        success = not self.episode.header.outcome.success
        self._edit("Marked.", lambda episode: editing.mark(episode, success))

    def toggle_excluded(self) -> None:
        flag = not self.steps[self.index].excluded
        self._edit("", lambda episode: editing.exclude(episode, self.index, flag))

    def trim_before(self) -> None:
        if first := self.index:
            self._edit(f"Cut {first} step(s).", lambda e: editing.trim(e, slice(first, None)))
            self.seek(0)

    def trim_after(self) -> None:
        if cut := len(self.steps) - self.index - 1:
            self._edit(f"Cut {cut} step(s).", lambda e: editing.trim(e, slice(-cut)))

    def drop(self) -> None:
        self._require_editable()
        episode = self.episode
        delete(self._folder, [episode.id])

        def bring_back() -> Episode:
            restore(self._folder, [episode.id])
            return episode

        self._remember(bring_back)
        self.dropped, self.message = True, Message("Moved an episode to the bin.")
        self.turn(0)

    def undo(self) -> None:
        if not self._undos:
            raise ShowHarnessError("There is no edit to undo.")
        self._show(self._undos.pop()(), self.index)
        self.message = Message("Undone.")

    def _edit(self, said: str, change: Callable[[Episode], Episode]) -> None:
        self._require_editable()
        episode, before = self.episode, self.episode.table()
        self._show(change(episode), self.index)
        self._remember(lambda: editing.rewrite(episode, before))
        self.message = Message(said)

    def _remember(self, undo: Callable[[], Episode]) -> None:
        self._undos = [*self._undos, undo][-UNDO_DEPTH:]

    def _require_editable(self) -> None:
        if not self._editable:
            raise ShowHarnessError("This is on the Hub. Edit a copy, from `data merge --out`.")
        if self.dropped:
            raise ShowHarnessError("This episode is in the bin. Undo brings it back.")

    def _show(self, episode: Episode, index: int) -> None:
        self.steps, self.episode, self.dropped = episode.steps(), episode, False
        names = episode_names(self._folder)
        self.number, self.count = names.index(episode.path.name), len(names)
        self.seek(index)
