"""Adds to an imported episode what its source lacks: a task, the table's height and a `DONE`."""

from collections.abc import Sequence
from dataclasses import dataclass

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import Episode
from showharness.data.exchange.done_step import with_done_step
from showharness.data.exchange.heights import with_table_heights
from showharness.data.exchange.rollouts import EpisodeDraft
from showharness.data.schema import Step
from showharness.errors import ShowHarnessError
from showharness.text import clean_task
from showharness.units import Unit


@dataclass(frozen=True)
class ImportDefaults:
    """Values from the user, for the rollouts that did not record their own."""

    task: str
    """The instruction, or empty. `{folder}` stands for the folder that holds the rollout."""
    table_z: float | None
    """The z of the table top in the robot's base frame, in metres."""


def choose_task(draft: EpisodeDraft, defaults: ImportDefaults, folder_name: str) -> str:
    """Return the rollout's own instruction, or else the user's default, which may be empty."""
    recorded_task = draft.steps[0].observation.task
    return recorded_task or clean_task(defaults.task.replace("{folder}", folder_name))


def complete_draft(draft: EpisodeDraft, defaults: ImportDefaults, folder_name: str) -> EpisodeTable:
    """Return the rows of a new episode, with the missing fields filled in."""
    table = EpisodeTable.from_steps(draft.id, draft.header, draft.steps)
    return _fill_missing(table, draft, defaults, folder_name)


def complete_stored(
    stored: Episode, draft: EpisodeDraft, defaults: ImportDefaults, folder_name: str
) -> EpisodeTable:
    """Return the rows of an episode that was imported before, with the missing fields filled in.

    The user's edits to the stored episode are kept.
    """
    # This is a substring test, because the user may have trimmed the stored episode.
    if _actions_as_text(stored.steps(pictures=False)) not in _actions_as_text(draft.steps):
        raise ShowHarnessError(
            f"It was imported before with other units. Remove {stored.path} to import it again."
        )
    return _fill_missing(EpisodeTable.read(stored), draft, defaults, folder_name)


def _fill_missing(
    table: EpisodeTable, draft: EpisodeDraft, defaults: ImportDefaults, folder_name: str
) -> EpisodeTable:
    if draft.header.seed is not None:  # we recorded and exported it, so nothing is missing
        return table

    has_recorded_task = bool(draft.steps[0].observation.task)
    # A stored task that is only the folder's name is a placeholder from an earlier import.
    if not has_recorded_task and table.rows["task"][0].as_py() in ("", clean_task(folder_name)):
        task = choose_task(draft, defaults, folder_name)
        if not task:
            raise ShowHarnessError(
                "It names no task. Give the instruction with --task, in which {folder} stands for "
                f"{folder_name!r}."
            )
        table = table.with_columns(task=[task] * len(table))

    if not draft.header.has_table_heights:
        table_z = defaults.table_z if draft.table_z is None else draft.table_z
        table = with_table_heights(table, table_z)
    return with_done_step(table)


def _actions_as_text(steps: Sequence[Step]) -> str:
    """Join the time and action of each step, except `DONE`, which an import may have added."""
    return "".join(
        f"|{step.timestamp} {' '.join(step.action)}"
        for step in steps
        if Unit.DONE not in step.action
    )
