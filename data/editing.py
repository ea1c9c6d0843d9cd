"""Edits a saved episode. Each edit replaces its file atomically, and returns the new episode."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from showharness.data.bin import back_up_episode
from showharness.data.episodes import Episode
from showharness.data.exchange.done_step import with_done_step
from showharness.data.schema import read_header, with_header
from showharness.data.store import write_episode
from showharness.errors import ShowHarnessError
from showharness.text import clean_task


def relabel(episode: Episode, task: str) -> Episode:
    """Replace the instruction in every step."""
    task = clean_task(task)
    if not task:
        raise ShowHarnessError("The task is empty. Type the instruction.")
    table = episode.table()
    return rewrite(episode, with_columns(table, task=[task] * len(table)))


def mark_outcome(episode: Episode, success: bool) -> Episode:
    """Mark the episode as a success or a failure.

    An imported episode that is marked as a success also gets a final `DONE` step.
    """
    table = episode.table()
    outcome = replace(episode.header.outcome, success=success)
    header = episode.header.model_copy(update={"outcome": outcome})
    table = table.cast(with_header(table.schema, header))
    return rewrite(episode, with_done_step(table))


def exclude_step(episode: Episode, step: int, excluded: bool = True) -> Episode:
    """Leave a step out of training, or include it again.

    An excluded step still appears among the past moves that later steps show to a model.
    """
    table = episode.table()
    flags = table["excluded"].to_pylist()
    flags[step] = excluded
    return rewrite(episode, with_columns(table, excluded=flags))


def trim(episode: Episode, keep: slice) -> Episode:
    """Keep only the steps in the slice `keep`. The untrimmed episode is backed up in the bin."""
    table = episode.table()[keep]
    if not table:
        raise ShowHarnessError("That would leave no step. Delete the episode instead.")
    back_up_episode(episode.path)
    # The column `history` is the number of past moves. It must not count the removed steps.
    history = [min(length, index) for index, length in enumerate(table["history"].to_pylist())]
    return rewrite(episode, with_columns(table, step=range(len(table)), history=history))


def rewrite(episode: Episode, table: pa.Table) -> Episode:
    """Replace the episode's file with this table, whose schema holds the header."""
    write_episode(episode.path, table.schema, table.to_batches(max_chunksize=1))
    return Episode(episode.path, read_header(table.schema))


def with_columns(table: pa.Table, **columns: Sequence[object]) -> pa.Table:
    """Return a copy of the table with new values in the named columns."""
    for name, values in columns.items():
        field = table.field(name)
        index = table.column_names.index(name)
        table = table.set_column(index, field, pa.array(values, field.type))
    return table
