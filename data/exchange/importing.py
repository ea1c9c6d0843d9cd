"""Finds rollouts at any depth, and adds each that is sound and new to a dataset."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

from showharness.data.episodes import BIN, EPISODES, Episode
from showharness.data.exchange.alpaca import OURS, RECORDS, exported_episodes
from showharness.data.exchange.directions import ROBOTS
from showharness.data.exchange.files import Draft, child, folders
from showharness.data.exchange.original import ACTIONS, read_rollout
from showharness.data.exchange.released import released_rollouts
from showharness.data.schema import arrow_schema, to_row
from showharness.data.store import prepare_dataset, write_episode
from showharness.errors import ShowHarnessError, reason, unknown
from showharness.hub import local_folder
from showharness.progress import track

Reader = Callable[[], Draft]
MALFORMED = (ValueError, TypeError, AttributeError, OverflowError)


@dataclass
class Imported:
    episodes: int = 0
    steps: int = 0
    failed: int = 0
    """Of those added, how many were failures or had no clean stop."""
    already_there: int = 0
    """In the dataset, or deleted from it and in its bin."""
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


def import_rollouts(source: Path, out: Path, robot: str | None = None) -> Imported:
    if (robot := robot and robot.strip().lower()) and robot not in ROBOTS:
        raise unknown("robot", robot, ROBOTS)
    root, report = local_folder(source, "dataset", ["*"]), Imported()
    found: list[tuple[Path, Reader]] = []
    for folder in folders(root.parent if root.is_file() else root):
        with report.noting(folder):
            found += _readers(folder, robot)
    if not found and not report.bad:
        raise ShowHarnessError(
            f"No rollout ({ACTIONS} or {RECORDS}) is under {source}. Check the path, and unpack "
            "any archive. For the released dataset, name `real` or `sim` whole."
        )
    for folder, read in track(found, "Importing"):
        _add(folder, read, out, report)
    return report


def _readers(folder: Path, robot: str | None) -> list[tuple[Path, Reader]]:
    if child(folder, RECORDS).is_file():
        ours = child(folder, OURS).exists()
        return list(exported_episodes(folder) if ours else released_rollouts(folder))
    if not child(folder, ACTIONS).is_file():
        return []
    parent = folder.absolute().parent
    released = parent.name.lower() == "metadata" and child(parent.parent, RECORDS).exists()
    return [] if released else [(folder, partial(read_rollout, folder, robot))]


def _add(folder: Path, read: Reader, out: Path, report: Imported) -> None:
    """A fault in the source costs that rollout. One in writing stops the import."""
    with report.noting(folder):
        draft = read()
        if (target := out / EPISODES / f"{draft.id}.parquet").exists():
            _require_same(Episode.open(target), draft)
        if target.exists() or (out / BIN / target.name).exists():
            report.already_there += 1
            return
        schema = arrow_schema(draft.header)
        rows = ([to_row(draft.id, i, step)] for i, step in enumerate(draft.steps))
        steps = [pa.RecordBatch.from_pylist(row, schema) for row in rows]
        prepare_dataset(out, draft.header.setup, "this rollout")
    if str(folder) not in report.bad:
        write_episode(target, schema, steps)
        report.episodes += 1
        report.steps += len(steps)
        report.failed += not draft.header.outcome.success


def _require_same(stored: Episode, draft: Draft) -> None:
    """Steps may have been trimmed since, but another --robot or label gives other units."""
    ours, theirs = (
        "".join(f"|{' '.join(step.action)}" for step in steps)
        for steps in (stored.steps(pictures=False), draft.steps)
    )
    if ours not in theirs:
        raise ShowHarnessError(
            f"It was imported before with other units. Remove {stored.path} to import it anew."
        )
