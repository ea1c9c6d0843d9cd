"""Edits a saved episode. Each edit replaces its file atomically, and returns the new episode."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from showharness.data.bin import back_up_episode
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import Episode
from showharness.data.exchange.done_step import with_done_step
from showharness.errors import ShowHarnessError
from showharness.files import file_digest
from showharness.text import clean_task


def relabel(episode: Episode, task: str) -> Episode:
    """Replace the instruction in every step."""
    task = clean_task(task)
    if not task:
        raise ShowHarnessError("The task is empty. Type the instruction.")
    table = EpisodeTable.read(episode)
    return table.with_columns(task=[task] * len(table)).write(episode.path)


def mark_outcome(episode: Episode, success: bool) -> Episode:
    """Mark the episode as a success or a failure.

    An imported episode that is marked as a success also gets a final `DONE` step.
    """
    outcome = replace(episode.header.outcome, success=success)
    table = EpisodeTable.read(episode).with_header(outcome=outcome)
    return with_done_step(table).write(episode.path)


def exclude_step(episode: Episode, step: int, excluded: bool = True) -> Episode:
    """Leave a step out of training, or include it again.

    An excluded step still appears among the past moves that later steps show to a model.
    """
    table = EpisodeTable.read(episode)
    flags = table.rows["excluded"].to_pylist()
    flags[step] = excluded
    return table.with_columns(excluded=flags).write(episode.path)


def trim(episode: Episode, keep: slice) -> tuple[Episode, Path]:
    """Keep only the steps in the slice `keep`. Also return the untrimmed copy's path in the bin."""
    table = EpisodeTable.read(episode)[keep]
    if not table:
        raise ShowHarnessError("That would leave no step. Delete the episode instead.")
    backup = back_up_episode(episode.path)
    # The column `history` is the number of past moves. It must not count the removed steps.
    history = [min(length, index) for index, length in enumerate(table.rows["history"].to_pylist())]
    return table.with_columns(step=range(len(table)), history=history).write(episode.path), backup


def prepare_undo(episode: Episode, rows: pa.Table, pictures_from: Path) -> Callable[[], Episode]:
    """Return a function that reverses the edit which has just been made.

    Args:
        episode: The episode as it was opened before the edit.
        rows: Its rows before the edit.
        pictures_from: A file whose first steps have the pictures of those rows.
    """
    digests = {path: file_digest(path) for path in {episode.path, pictures_from}}

    def undo() -> Episode:
        for path, digest in digests.items():
            if not path.exists() or file_digest(path) != digest:
                raise ShowHarnessError(f"Cannot undo, because {path.name} was changed or removed.")
        table = EpisodeTable.read(Episode.open(pictures_from))[: len(rows)]
        return replace(table, header=episode.header, rows=rows).write(episode.path)

    return undo
