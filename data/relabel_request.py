"""What one `showharness data relabel` asks for: which episodes, and which new labels."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, Self

from showharness.data.editing import require_task, with_outcome
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import EPISODES_FOLDER, Episode, episode_file_names
from showharness.errors import ShowHarnessError
from showharness.text import clean_task

ALL_EPISODES = "all"
NUMBER_OR_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
MAX_SUGGESTIONS = 3


@dataclass(frozen=True)
class RelabelRequest:
    """The episodes to change, and their new labels. A label that is None stays as it is."""

    episodes: tuple[str, ...] = ()
    """Ids, numbers from 0, ranges such as `3-7`, or `all`."""
    where_task: str | None = None
    """Only the episodes with this instruction are changed."""
    task: str | None = None
    outcome: Literal["success", "failure"] | None = None
    rename_subtask: tuple[str, str] | None = None
    """The old subtask and the new one."""

    def checked(self) -> Self:
        """Refuse an incomplete request, and return it with its texts as they are stored."""
        changes_whole_episodes = self.task is not None or self.outcome is not None
        if not (changes_whole_episodes or self.rename_subtask):
            raise ShowHarnessError("Give --task, --outcome, --rename-subtask or --undo.")
        if changes_whole_episodes and not self.episodes and self.where_task is None:
            raise ShowHarnessError(
                "No episode is named. Give ids, numbers from 0, a range such as 3-7, the word all, "
                "or --where-task."
            )
        rename = self.rename_subtask
        return replace(
            self,
            where_task=None if self.where_task is None else clean_task(self.where_task),
            task=None if self.task is None else require_task(self.task),
            rename_subtask=rename and (clean_task(rename[0]), clean_task(rename[1])),
        )

    def select(self, folder: Path) -> list[Episode]:
        """Return the episodes to change. If any name is wrong, raise an error."""
        files = _named_files(folder, self.episodes or [ALL_EPISODES])
        episodes = [Episode.open(file) for file in files]
        if self.where_task is not None:
            episodes = _having(episodes, "task", self.where_task)
        if self.rename_subtask:
            with_subtask = _having(episodes, "subtask", self.rename_subtask[0])
            if self.task is None and self.outcome is None:
                return with_subtask
        return episodes

    def apply(self, table: EpisodeTable, is_twin: bool) -> EpisodeTable:
        """Return an episode with the new labels."""
        if self.task is not None:
            table = table.with_columns(task=[self.task] * len(table))
        if self.rename_subtask:
            old, new = self.rename_subtask
            names = table.rows["subtask"].to_pylist()
            table = table.with_columns(subtask=[new if name == old else name for name in names])
        if self.outcome:
            table = with_outcome(table, self.outcome == "success", is_twin)
        return table

    def __str__(self) -> str:
        """Return the arguments of `data relabel` that make this request."""
        words = list(self.episodes)
        if self.where_task is not None:
            words += ["--where-task", self.where_task]
        if self.task is not None:
            words += ["--task", self.task]
        if self.outcome:
            words += ["--outcome", self.outcome]
        if self.rename_subtask:
            words += ["--rename-subtask", *self.rename_subtask]
        return shlex.join(words)


def _named_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the files of the named episodes, oldest first, and each only once."""
    files = [folder / EPISODES_FOLDER / name for name in episode_file_names(folder)]
    if not files:
        raise ShowHarnessError(f"The dataset {folder} has no episodes. Check the path.")
    numbers_by_id = {file.stem: number for number, file in enumerate(files)}
    numbers: set[int] = set()
    for name in names:
        number = numbers_by_id.get(name.removesuffix(".parquet"))
        numbers.update(_parse_numbers(name, len(files)) if number is None else [number])
    return [files[number] for number in sorted(numbers)]


def _parse_numbers(name: str, count: int) -> range:
    if name == ALL_EPISODES:
        return range(count)
    if match := NUMBER_OR_RANGE.fullmatch(name):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last < count:
            return range(first, last + 1)
    raise ShowHarnessError(
        f"The dataset has no episode {name!r}. Give an id, a number from 0 to {count - 1}, a range "
        f"such as 0-{count - 1}, or the word all."
    )


def _having(episodes: Sequence[Episode], column: str, text: str) -> list[Episode]:
    """Return the episodes in which a step has this text, and raise an error if there are none."""
    matches, others = [], set()
    for episode in episodes:
        texts = episode.table([column])[column].unique().to_pylist()
        others.update(texts)
        if text in texts:
            matches.append(episode)
    if not matches:
        raise ShowHarnessError(f"No chosen episode has the {column} {text!r}. {_fix(text, others)}")
    return matches


def _fix(text: str, valid: Collection[str]) -> str:
    similar = get_close_matches(text, valid, MAX_SUGGESTIONS)
    if similar:
        return f"Did you mean {' or '.join(map(repr, similar))}?"
    return "`showharness data info` lists those that exist."
