"""Finds rollouts in a folder tree and adds them to a dataset. This is `showharness data import`.

A rollout is one episode as another tool recorded it. The "released dataset" is the dataset that the
authors of the original Show-Harness published. The bin is the folder of deleted episodes.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from showharness.data.bin import back_up_episode
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import BIN_FOLDER, EPISODES_FOLDER, Episode
from showharness.data.exchange.alpaca import EPISODES_FILE, RECORDS_FILE, find_exported_episodes
from showharness.data.exchange.directions import ROBOT_DIRECTIONS
from showharness.data.exchange.downloading import locate_source
from showharness.data.exchange.lerobot_files import INFO_FILE
from showharness.data.exchange.lerobot_import import find_lerobot_episodes
from showharness.data.exchange.missing_fields import (
    ImportDefaults,
    choose_task,
    complete_draft,
    complete_stored,
)
from showharness.data.exchange.original_format import ACTIONS_FILE
from showharness.data.exchange.original_rollouts import open_rollout
from showharness.data.exchange.released_dataset import find_released_rollouts
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout, TokenConversionError
from showharness.data.exchange.source_files import MALFORMED_ERRORS, find_entry, walk_folders
from showharness.data.store import prepare_dataset
from showharness.errors import (
    ShowHarnessError,
    describe_os_error,
    one_line,
    require_range,
    unknown_name_error,
)
from showharness.progress import print_status, track_progress
from showharness.text import clean_task


@dataclass
class ImportReport:
    """What an import did."""

    episodes: int = 0
    """The number of episodes that were added."""
    steps: int = 0
    """The number of steps in the added episodes."""
    failed: int = 0
    """How many of the added episodes were failures, or were not stopped cleanly."""
    already_there: int = 0
    """The number of rollouts that were already in the dataset or in its bin."""
    updated: int = 0
    """How many of the episodes that were already in the dataset got a `DONE`, a task or the table's
    height."""
    other_task: int = 0
    """How many of the episodes that were already in the dataset keep an instruction that differs
    from the instruction that this import would give them."""
    bad: dict[str, str] = field(default_factory=dict)
    """The reason why each bad rollout was left out, by the rollout's folder."""

    @contextmanager
    def catch_errors(self, folder: Path) -> Iterator[None]:
        """Catch an error that a bad rollout causes, and record it under the rollout's folder."""
        try:
            yield
        except ShowHarnessError as error:
            self.bad[str(folder)] = str(error)
        except KeyError as error:
            self.bad[str(folder)] = f"A row lacks {error}. Fix or remove it."
        except OSError as error:
            self.bad[str(folder)] = describe_os_error(error)
        except (pa.ArrowException, *MALFORMED_ERRORS) as error:
            self.bad[str(folder)] = f"It is malformed: {one_line(error)}. Fix or remove it."

    def report_failures(self) -> None:
        """Print why each rollout was left out, and raise an error if all of them were."""
        for folder, cause in self.bad.items():
            print_status(f"Left out {folder}: {cause}")
        if not (self.episodes or self.already_there):
            raise ShowHarnessError("Nothing was imported. The causes are above.")

    def summary(self, out: Path) -> str:
        """Return the text to show to the user after an import into `out`."""
        sentences = [f"Added {self.episodes} episode(s), {self.steps:,} steps, to {out}."]
        if self.failed:
            sentences.append(f"{self.failed} failed or had no clean stop, so training skips them.")
        if self.already_there:
            sentences.append(f"{self.already_there} were there already.")
        if self.updated:
            sentences.append(
                f"{self.updated} of those were brought up to date, with a copy of each in the bin."
            )
        if self.other_task:
            sentences.append(
                f"{self.other_task} keep a different task, which you can change in "
                "`showharness data view`."
            )
        if self.bad:
            sentences.append(f"{len(self.bad)} were left out.")
        return " ".join(sentences)


def import_rollouts(
    source: Path,
    out: Path,
    robot: str | None = None,
    task: str | None = None,
    table_height: float | None = None,
) -> ImportReport:
    """Add every valid rollout under `source` to the dataset `out`, and report the others.

    Args:
        source: A folder or a Hub id.
        robot: The robot to assume for a rollout that names no robot.
        task: The instruction to use for a rollout that has no instruction.
        table_height: The table's z in metres, for rollouts that did not record it.
    """
    if robot:
        robot = robot.strip().lower()
    if robot and robot not in ROBOT_DIRECTIONS:
        raise unknown_name_error("robot", robot, ROBOT_DIRECTIONS)
    require_range("--table-height", table_height or 0, -2, 2)  # metres
    defaults = ImportDefaults(clean_task(task or ""), table_height)
    root = locate_source(source)

    report = ImportReport()
    rollouts: list[SourceRollout] = []
    for folder in walk_folders(root.parent if root.is_file() else root):
        with report.catch_errors(folder):
            rollouts += _rollouts_in(folder, robot)
    if not rollouts and not report.bad:
        raise ShowHarnessError(
            f"No rollout ({ACTIONS_FILE} or {RECORDS_FILE}) and no LeRobot export ({INFO_FILE}) is "
            f"under {source}. Check the path, and unpack any archive. For the released dataset, "
            "give the whole folder `real` or `sim`."
        )
    if table_height is not None:
        _require_one_robot_type(rollouts)
    for rollout in track_progress(rollouts, "Importing"):
        _import_rollout(rollout, defaults, out, report)
    return report


def _rollouts_in(folder: Path, robot: str | None) -> list[SourceRollout]:
    """Recognise a folder's format by the files directly in it, and return its rollouts."""
    if find_entry(folder, RECORDS_FILE).is_file():
        if find_entry(folder, EPISODES_FILE).exists():
            return list(find_exported_episodes(folder))
        return list(find_released_rollouts(folder))
    if not find_entry(folder, ACTIONS_FILE).is_file():
        return find_lerobot_episodes(folder)
    parent = folder.absolute().parent
    if parent.name.lower() == "metadata" and find_entry(parent.parent, RECORDS_FILE).exists():
        return []  # it belongs to the released dataset, and is imported through its records
    return [open_rollout(folder, robot)]


def _require_one_robot_type(rollouts: Sequence[SourceRollout]) -> None:
    # The type is the first word of the name: `piper-dual` and `piper_sim` are both `piper`.
    types = {re.split("[-_]", rollout.robot.lower())[0] for rollout in rollouts} - {""}
    if len(types) > 1:
        raise ShowHarnessError(
            f"The rollouts are from {' and '.join(sorted(types))}, and one --table-height does not "
            "fit several robots. Import each robot's folder on its own, or leave the flag out."
        )


def _import_rollout(
    rollout: SourceRollout, defaults: ImportDefaults, out: Path, report: ImportReport
) -> None:
    """Import one rollout. A read error skips the rollout, but a write error is raised."""
    pending = None
    with report.catch_errors(rollout.folder):
        pending = _prepare_write(rollout, defaults, out, report)
    if pending is None:
        return
    target, table = pending
    is_update = target.exists()
    if is_update:
        back_up_episode(target)
    try:
        table.write(target)
    except ShowHarnessError as error:  # one of the rollout's pictures, which are read only now
        report.bad[str(rollout.folder)] = str(error)
        return
    if is_update:
        report.updated += 1
        return
    report.episodes += 1
    report.steps += len(table)
    if not table.header.outcome.success:
        report.failed += 1


def _prepare_write(
    rollout: SourceRollout, defaults: ImportDefaults, out: Path, report: ImportReport
) -> tuple[Path, EpisodeTable] | None:
    """Return the path and the rows to write for a rollout, or None if no write is needed.

    This also counts in `report` a rollout that was imported before, and creates the dataset `out`
    if needed.
    """
    draft = _read_rollout(rollout, out)
    folder_name = rollout.folder.absolute().parent.name
    target = out / EPISODES_FOLDER / f"{draft.id}.parquet"
    if target.exists():
        stored = Episode.open(target)
        table = complete_stored(stored, draft, defaults, folder_name)
        report.already_there += 1
        task = choose_task(draft, defaults, folder_name)
        if task and task not in table.rows["task"].to_pylist():
            report.other_task += 1
        return None if _is_unchanged(table, stored) else (target, table)
    if (out / BIN_FOLDER / target.name).exists():  # the user deleted it, so it is not added again
        report.already_there += 1
        return None
    table = complete_draft(draft, defaults, folder_name)
    prepare_dataset(out, draft.header.setup, "this rollout")
    return target, table


def _read_rollout(rollout: SourceRollout, out: Path) -> EpisodeDraft:
    """Read a rollout. If it cannot be converted but was imported before, the error says so."""
    try:
        return rollout.read()
    except TokenConversionError as error:
        if not (out / EPISODES_FOLDER / f"{error.episode_id}.parquet").exists():
            raise
        raise ShowHarnessError(
            f"{error} It is in the dataset from an earlier import. Take it out with `showharness "
            f"data delete {out} {error.episode_id}`."
        ) from error


def _is_unchanged(table: EpisodeTable, stored: Episode) -> bool:
    # Poses are not compared. They may be NaN, and they change only if the header does too.
    columns = ["timestamp", "task"]
    same_rows = table.rows.select(columns).equals(stored.table(columns))
    return same_rows and table.header == stored.header
