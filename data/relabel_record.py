"""The stored record of a `data relabel`, from which it can be undone or completed.

A record holds labels and no pictures. It is written as `unfinished.json` before any episode
changes. When all episodes are changed, it is renamed to the next free number, such as `3.json`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter

from showharness.data.episode_table import EpisodeTable
from showharness.data.relabel_request import RelabelRequest
from showharness.data.store import atomic_dataset_write
from showharness.files import read_json

RELABELS_FOLDER = ".relabels"
"""The subfolder of a dataset for the records. It is hidden, so `load_dataset` ignores it."""
UNFINISHED_RECORD = f"{RELABELS_FOLDER}/unfinished.json"
"""The record of a relabel that is being made or undone, or that was interrupted."""
TextRuns = dict[int, str]
"""A column of texts, as the text of step 0 and of each step at which the text changes."""


@dataclass(frozen=True)
class EpisodeLabels:
    """All that a relabel can change in one episode."""

    success: bool
    steps: int
    task: TextRuns
    subtask: TextRuns
    excluded: list[int]
    """The steps that are excluded from training."""

    @classmethod
    def of(cls, table: EpisodeTable) -> Self:
        """Return an episode's present labels."""
        rows = table.rows.select(["task", "subtask", "excluded"]).to_pydict()
        excluded = [step for step, is_excluded in enumerate(rows["excluded"]) if is_excluded]
        success = table.header.outcome.success
        return cls(success, len(table), _to_runs(rows["task"]), _to_runs(rows["subtask"]), excluded)

    def restore(self, table: EpisodeTable) -> EpisodeTable:
        """Return the episode with these labels, and without any steps that were added since."""
        outcome = replace(table.header.outcome, success=self.success)
        table, excluded = table[: self.steps].with_header(outcome=outcome), set(self.excluded)
        return table.with_columns(
            task=_from_runs(self.task, len(table)),
            subtask=_from_runs(self.subtask, len(table)),
            excluded=[step in excluded for step in range(len(table))],
        )


@dataclass(frozen=True)
class LabelChange:
    """An episode's labels before and after a relabel."""

    before: EpisodeLabels
    after: EpisodeLabels

    def reverse(self, present: EpisodeLabels) -> EpisodeLabels | None:
        """Return the present labels without this change, so that other edits are kept.

        Returns:
            None if a later edit has changed the same labels, or has cut the steps that had them.
        """
        before, after, now = vars(self.before), vars(self.after), vars(present)
        names = {name for name in before if before[name] != after[name]}
        if names & {"subtask", "excluded"} or ("task" in names and len(self.before.task) > 1):
            names.add("steps")  # these labels are stored by step number, which a cut changes
        if any(all(now[name] == side[name] for name in names) for side in (before, after)):
            return replace(present, **{name: before[name] for name in names})
        return None


@dataclass(frozen=True, kw_only=True)
class RelabelRecord:
    """One relabel: what was asked for, and what that changes in each episode."""

    version: Literal[1] = 1
    request: RelabelRequest
    changes: dict[str, LabelChange]
    """The changes by episode id."""

    @staticmethod
    def read(path: Path) -> "RelabelRecord":
        """Read and check a record's file."""
        return read_json(_SCHEMA, path, "Remove it")

    def write_unfinished(self, folder: Path) -> None:
        """Store the record in a dataset, as that of a relabel which has not finished."""
        with atomic_dataset_write(folder, folder / UNFINISHED_RECORD) as file:
            file.write(_SCHEMA.dump_json(self))


_SCHEMA = TypeAdapter(RelabelRecord)


def has_unfinished_relabel(folder: Path) -> bool:
    """True if a relabel of the dataset is running, or was interrupted."""
    return (folder / UNFINISHED_RECORD).exists()


def last_record_number(folder: Path) -> int:
    """Return the number of the latest finished relabel, or 0 if there is none."""
    stems = [path.stem for path in (folder / RELABELS_FOLDER).glob("*.json")]
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)


def record_path(folder: Path, number: int) -> Path:
    """Return the file of a finished relabel's record."""
    return folder / RELABELS_FOLDER / f"{number}.json"


def _to_runs(texts: Sequence[str]) -> TextRuns:
    return {step: text for step, text in enumerate(texts) if not step or text != texts[step - 1]}


def _from_runs(runs: Mapping[int, str], steps: int) -> list[str]:
    texts, text = [], ""
    for step in range(steps):
        text = runs.get(step, text)
        texts.append(text)
    return texts
