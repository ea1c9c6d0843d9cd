"""Gives a rollout what its source lacks: a task, the table's height and a `DONE`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from showharness.data.editing import with_columns
from showharness.data.episodes import Episode
from showharness.data.exchange.ending import with_done
from showharness.data.exchange.files import Draft
from showharness.data.exchange.heights import above_table
from showharness.data.schema import Step, arrow_schema, to_row
from showharness.errors import ShowHarnessError
from showharness.text import clean_task
from showharness.units import Unit


@dataclass(frozen=True)
class Given:
    """What the user says of the rollouts. What a rollout recorded itself wins."""

    task: str
    table_z: float | None


def task_of(draft: Draft, given: Given, folder_name: str) -> str:
    """It is empty if neither the rollout nor the user gives one."""
    own = draft.steps[0].observation.task
    return own or clean_task(given.task.replace("{folder}", folder_name))


def completed(draft: Draft, given: Given, folder_name: str) -> pa.Table:
    rows = [to_row(draft.id, i, step) for i, step in enumerate(draft.steps)]
    episode = pa.Table.from_pylist(rows, arrow_schema(draft.header))
    return _complete(episode, draft, given, folder_name)


def updated(stored: Episode, draft: Draft, given: Given, folder_name: str) -> pa.Table:
    """An episode that was imported before, with the user's edits and with what it lacks."""
    if _units(stored.steps(pictures=False)) not in _units(draft.steps):  # it may be trimmed
        raise ShowHarnessError(
            f"It was imported before with other units. Remove {stored.path} to import it anew."
        )
    return _complete(stored.table(), draft, given, folder_name)


def _complete(episode: pa.Table, draft: Draft, given: Given, folder_name: str) -> pa.Table:
    """A stored task that is only the folder's name counts as none."""
    if draft.header.seed is not None:  # recorded here, and back from an export
        return episode
    unnamed = not draft.steps[0].observation.task
    if unnamed and episode["task"][0].as_py() in ("", clean_task(folder_name)):
        if not (task := task_of(draft, given, folder_name)):
            raise ShowHarnessError(
                "It names no task. Give the instruction with --task, in which {folder} stands for "
                f"{folder_name!r}."
            )
        episode = with_columns(episode, task=[task] * len(episode))
    if not draft.header.has_table_heights:
        episode = above_table(episode, given.table_z if draft.table_z is None else draft.table_z)
    return with_done(episode)


def _units(steps: Sequence[Step]) -> str:
    return "".join(
        f"|{s.timestamp} {' '.join(s.action)}" for s in steps if Unit.DONE not in s.action
    )
