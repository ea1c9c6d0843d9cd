"""Finds rollouts at any depth, and adds each that is sound and new to a dataset."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from showharness.data.bin import keep_original
from showharness.data.episodes import BIN, EPISODES, Episode
from showharness.data.exchange.alpaca import OURS, RECORDS, exported_episodes
from showharness.data.exchange.completing import Given, completed, task_of, updated
from showharness.data.exchange.directions import ROBOTS
from showharness.data.exchange.files import Draft, Found, Unusable, child, folders
from showharness.data.exchange.original import ACTIONS, find_rollout
from showharness.data.exchange.released import released_rollouts
from showharness.data.schema import header_of
from showharness.data.store import prepare_dataset, write_episode
from showharness.errors import ShowHarnessError, reason, require_range, unknown
from showharness.hub import local_folder
from showharness.progress import track
from showharness.text import clean_task

MALFORMED = (ValueError, TypeError, AttributeError, OverflowError)


@dataclass
class Imported:
    episodes: int = 0
    steps: int = 0
    failed: int = 0
    """Of those added, how many were failures or had no clean stop."""
    already_there: int = 0
    """In the dataset, or deleted from it and in its bin."""
    updated: int = 0
    """Of those there, how many got a `DONE`, a task or the table's height."""
    other_task: int = 0
    """Of those there, how many keep a task that is not the source's or the given one."""
    bad: dict[str, str] = field(default_factory=dict)
    """The cause, by folder."""

    @contextmanager
    def noting(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except ShowHarnessError as error:
            self.bad[str(folder)] = str(error)
        except KeyError as error:
            self.bad[str(folder)] = f"A row lacks {error}. Mend or remove it."
        except (OSError, pa.ArrowException, *MALFORMED) as error:
            self.bad[str(folder)] = f"It is malformed: {reason(error)}. Mend or remove it."


def import_rollouts(
    source: Path,
    out: Path,
    robot: str | None = None,
    task: str | None = None,
    table_height: float | None = None,
) -> Imported:
    """`robot`, `task` and `table_height` are for rollouts that do not give their own."""
    if (robot := robot and robot.strip().lower()) and robot not in ROBOTS:
        raise unknown("robot", robot, ROBOTS)
    require_range("--table-height", table_height or 0, -2, 2)
    given = Given(clean_task(task or ""), table_height)
    root, report = local_folder(source, "dataset", ["*"]), Imported()
    found: list[Found] = []
    for folder in folders(root.parent if root.is_file() else root):
        with report.noting(folder):
            found += _rollouts_in(folder, robot)
    if not found and not report.bad:
        raise ShowHarnessError(
            f"No rollout ({ACTIONS} or {RECORDS}) is under {source}. Check the path, and unpack "
            "any archive. For the released dataset, name `real` or `sim` whole."
        )
    if table_height is not None:
        _require_one_make(found)
    for rollout in track(found, "Importing"):
        _add(rollout, given, out, report)
    return report


def _rollouts_in(folder: Path, robot: str | None) -> list[Found]:
    if child(folder, RECORDS).is_file():
        ours = child(folder, OURS).exists()
        return list(exported_episodes(folder) if ours else released_rollouts(folder))
    if not child(folder, ACTIONS).is_file():
        return []
    parent = folder.absolute().parent
    released = parent.name.lower() == "metadata" and child(parent.parent, RECORDS).exists()
    return [] if released else [find_rollout(folder, robot)]


def _require_one_make(found: Sequence[Found]) -> None:
    makes = {re.split("[-_]", rollout.robot.lower())[0] for rollout in found} - {""}
    if len(makes) > 1:
        raise ShowHarnessError(
            f"The rollouts are from {' and '.join(sorted(makes))}, and one --table-height does not "
            "fit several robots. Import each robot's folder on its own, or leave the flag out."
        )


def _add(rollout: Found, given: Given, out: Path, report: Imported) -> None:
    """A fault in the source costs that rollout. One in writing stops the import."""
    change = None
    with report.noting(rollout.folder):
        change = _change(rollout, given, out, report)
    if change is None:
        return
    target, episode = change
    if there := target.exists():
        keep_original(target)
    write_episode(target, episode.schema, episode.to_batches(max_chunksize=1))
    if there:
        report.updated += 1
    else:
        report.episodes += 1
        report.steps += len(episode)
        report.failed += not header_of(episode.schema).outcome.success


def _change(
    rollout: Found, given: Given, out: Path, report: Imported
) -> tuple[Path, pa.Table] | None:
    """The file to write for a rollout, if any, and its content."""
    draft, folder_name = _read(rollout, out), rollout.folder.absolute().parent.name
    target = out / EPISODES / f"{draft.id}.parquet"
    if target.exists():
        stored = Episode.open(target)
        episode = updated(stored, draft, given, folder_name)
        report.already_there += 1
        task = task_of(draft, given, folder_name)
        report.other_task += bool(task) and task not in episode["task"].to_pylist()
        return None if _is_same(episode, stored) else (target, episode)
    if (out / BIN / target.name).exists():
        report.already_there += 1
        return None
    episode = completed(draft, given, folder_name)
    prepare_dataset(out, draft.header.setup, "this rollout")
    return target, episode


def _read(rollout: Found, out: Path) -> Draft:
    try:
        return rollout.read()
    except Unusable as error:
        if not (out / EPISODES / f"{error.episode}.parquet").exists():
            raise
        raise ShowHarnessError(
            f"{error} It is in the dataset from an earlier import. Take it out with `showharness "
            f"data delete {out} {error.episode}`."
        ) from error


def _is_same(episode: pa.Table, stored: Episode) -> bool:
    """Poses may be NaN, and change only with the header."""
    columns = ["timestamp", "task"]
    same = episode.select(columns).equals(stored.table(columns))
    return same and header_of(episode.schema) == stored.header
