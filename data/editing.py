"""Changes to one episode. Each replaces its file whole, and returns the episode as it now is."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from showharness.data.bin import keep_original
from showharness.data.episodes import Episode
from showharness.data.exchange.ending import with_done
from showharness.data.schema import header_of, with_header
from showharness.data.store import write_episode
from showharness.errors import ShowHarnessError
from showharness.text import clean_task


def relabel(episode: Episode, task: str) -> Episode:
    if not (task := clean_task(task)):
        raise ShowHarnessError("The task is empty. Type the instruction.")
    table = episode.table()
    return rewrite(episode, with_columns(table, task=[task] * len(table)))


def mark(episode: Episode, success: bool) -> Episode:
    table, outcome = episode.table(), replace(episode.header.outcome, success=success)
    header = episode.header.model_copy(update={"outcome": outcome})
    return rewrite(episode, with_done(table.cast(with_header(table.schema, header))))


def exclude(episode: Episode, step: int, excluded: bool = True) -> Episode:
    """Keep a step as history for the ones after it, but out of training."""
    table = episode.table()
    flags = table["excluded"].to_pylist()
    flags[step] = excluded
    return rewrite(episode, with_columns(table, excluded=flags))


def trim(episode: Episode, keep: slice) -> Episode:
    """Cut steps off either end. The untrimmed episode goes to the bin."""
    if not (table := episode.table()[keep]):
        raise ShowHarnessError("That would leave no step. Delete the episode instead.")
    keep_original(episode.path)
    history = [min(steps, i) for i, steps in enumerate(table["history"].to_pylist())]
    return rewrite(episode, with_columns(table, step=range(len(table)), history=history))


def rewrite(episode: Episode, table: pa.Table) -> Episode:
    write_episode(episode.path, table.schema, table.to_batches(max_chunksize=1))
    return Episode(episode.path, header_of(table.schema))


def with_columns(table: pa.Table, **columns: Sequence[object]) -> pa.Table:
    for name, values in columns.items():
        field = table.field(name)
        table = table.set_column(
            table.column_names.index(name), field, pa.array(values, field.type)
        )
    return table
