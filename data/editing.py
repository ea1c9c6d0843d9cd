"""Edits a saved episode. An edit replaces its file atomically, and returns the new episode."""

import base64
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.bin import back_up_episode
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import Episode
from showharness.data.exchange.done_step import append_done_step
from showharness.errors import ShowHarnessError
from showharness.files import file_digest
from showharness.text import clean_task
from showharness.units import Unit


def read_for_edit(episode: Episode) -> EpisodeTable:
    """Read an episode so that writing it unchanged gives the same bytes.

    `merge` and `push` compare files byte by byte, so an undo must bring back the same file.
    """
    table = EpisodeTable.read(episode)
    # Reading a Parquet file renames the items of its lists. The footer has the schema as written.
    written = pq.read_metadata(episode.path).metadata.get(b"ARROW:schema")
    if not written:
        return table
    return replace(table, schema=pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))))


def relabel(episode: Episode, task: str) -> Episode:
    """Replace the instruction in every step."""
    task = require_task(task)
    table = read_for_edit(episode)
    return table.with_columns(task=[task] * len(table)).write(episode.path)


def require_task(text: str) -> str:
    """Return an instruction as it is stored, and refuse an empty one."""
    task = clean_task(text)
    if not task:
        raise ShowHarnessError("The task is empty. Type the instruction.")
    return task


def set_subtask(episode: Episode, step: int, subtask: str) -> Episode:
    """Set the subtask of a step, and of the steps directly after it that have the same subtask.

    An empty text removes the subtask from these steps.
    """
    table = read_for_edit(episode)
    subtasks = table.rows["subtask"].to_pylist()
    _, run = next(groupby(subtasks[step:]))
    count = len(list(run))
    subtasks[step : step + count] = [clean_task(subtask)] * count
    return table.with_columns(subtask=subtasks).write(episode.path)


def mark_outcome(episode: Episode, success: bool) -> Episode:
    """Mark the episode as a success or a failure, as `with_outcome` describes."""
    return with_outcome(read_for_edit(episode), success, episode.is_twin).write(episode.path)


def with_outcome(table: EpisodeTable, success: bool, is_twin: bool) -> EpisodeTable:
    """Return an episode with this outcome, and with a last step that teaches the same.

    A new success gets a final `DONE` step, or it would never teach a policy to stop. A new failure
    must not teach its `DONE`.
    """
    outcome = table.header.outcome
    if success == outcome.success:
        return table
    table = table.with_header(outcome=replace(outcome, success=success))
    if is_twin:  # its labels are for other instructions, which the episode never completes
        return table
    (last,) = table.rows[-1:].to_pylist()
    if Unit.DONE not in last["executed"]:
        # "done" without a `DONE` step means that the simulator ends its episodes by itself.
        return append_done_step(table) if success and outcome.end_reason != "done" else table
    if last["source"] == "intervention":  # training uses such a step even in a failed episode
        return table.with_columns(excluded=[*table.rows["excluded"].to_pylist()[:-1], not success])
    return table


def exclude_step(episode: Episode, step: int, excluded: bool = True) -> Episode:
    """Leave a step out of training, or include it again.

    An excluded step still appears among the past moves that later steps show to a model.
    """
    table = read_for_edit(episode)
    flags = table.rows["excluded"].to_pylist()
    flags[step] = excluded
    return table.with_columns(excluded=flags).write(episode.path)


def trim(episode: Episode, keep: slice) -> tuple[Episode, Path]:
    """Keep only the steps in the slice `keep`. Also return the untrimmed copy's path in the bin."""
    table = read_for_edit(episode)[keep]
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
        table = read_for_edit(Episode.open(pictures_from))[: len(rows)]
        return replace(table, header=episode.header, rows=rows).write(episode.path)

    return undo
