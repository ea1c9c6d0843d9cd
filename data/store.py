"""Creates dataset folders, and writes files into them atomically.

`data/__init__.py` defines the terms set-up, card and journal.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from showharness.data.card import write_card
from showharness.data.checksums import write_checked
from showharness.data.episodes import (
    EPISODES_FOLDER,
    JOURNAL_FOLDER,
    Episode,
    episode_file_names,
    is_dataset,
)
from showharness.data.schema import read_header
from showharness.errors import ShowHarnessError
from showharness.files import atomic_write, require_writable
from showharness.folders import is_in_use
from showharness.types import Setup

READ_ERRORS = (pa.ArrowException, OSError, ValueError)
"""The errors that can occur when a damaged or half-written journal is read."""
STEPS_PER_ROW_GROUP = 100
BYTES_PER_ROW_GROUP = 24_000_000
"""A row group is the steps that are in memory at once. It ends at the first of these two limits."""


def prepare_dataset(folder: Path, setup: Setup, origin: str = "the rig") -> None:
    """Create a dataset, or check that episodes with this set-up may be added to it.

    Args:
        origin: Where the new episodes come from, in words for the error message.
    """
    names = episode_file_names(folder)
    if names:
        saved = Episode.open(folder / EPISODES_FOLDER / names[0]).header
        _require_same_setup(folder, saved.setup, setup, origin)
    # In a dataset with no saved episode yet, the recorder that started first decides the set-up.
    for journal in list_journals(folder):
        with suppress(*READ_ERRORS), pa.OSFile(str(journal)) as stream:
            in_progress = read_header(pa.ipc.open_stream(stream).schema)
            _require_same_setup(folder, in_progress.setup, setup, origin)
    create_dataset(folder)


def create_dataset(folder: Path) -> None:
    """Create a dataset's folder, subfolders and card, where they are missing."""
    if is_in_use(folder) and not is_dataset(folder):
        raise ShowHarnessError(
            f"{folder} is in use and is not a dataset. Choose a new or empty folder for --out."
        )
    for part in (folder, folder / JOURNAL_FOLDER, folder / EPISODES_FOLDER):
        require_writable(part)
    write_card(folder)


def list_journals(folder: Path) -> list[Path]:
    """Return the journals of the episodes that are being recorded, or that a crash left."""
    return sorted((folder / JOURNAL_FOLDER).glob("[!.]*.arrows"))


def make_episode_id(timestamp: float, unique_suffix: str) -> str:
    """Return an id that begins with the UTC time, so that ids sort in the order of recording."""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y%m%dT%H%M%S%f}-{unique_suffix}"


def write_episode(target: Path, schema: pa.Schema, steps: Iterable[pa.RecordBatch]) -> None:
    """Write an episode file atomically. `target` is a path in a subfolder of a dataset."""
    with atomic_dataset_write(target.parents[1], target) as file:
        write_checked(file, schema, row_groups(steps))


def row_groups(steps: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join single steps into the parts in which a Parquet file is written and read."""
    remaining = iter(steps)
    while group := _row_group(remaining):
        yield pa.Table.from_batches(group).combine_chunks()


def atomic_dataset_write(folder: Path, target: Path) -> AbstractContextManager[BinaryIO]:
    """Open a file that replaces `target`, in the dataset `folder`, once it is fully written.

    Until then the new file is in the hidden journal folder, where readers of the dataset do not
    look. The dataset's card is also brought up to date.
    """
    write_card(folder)
    return atomic_write(target, staging=folder / JOURNAL_FOLDER)


def require_outside(out: Path, dataset: Path) -> None:
    """Raise an error if `out` is inside the dataset, where `load_dataset` would read it too."""
    if dataset.resolve() in out.resolve().parents:
        raise ShowHarnessError(f"{out} is inside the dataset {dataset}. Choose an --out beside it.")


def _require_same_setup(folder: Path, existing: Setup, new: Setup, origin: str) -> None:
    if existing != new:
        raise ShowHarnessError(
            f"The dataset {folder} has {existing}, but {origin} has {new}. "
            "Choose another folder for --out."
        )


def _row_group(steps: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
    group, size = [], 0
    for step in islice(steps, STEPS_PER_ROW_GROUP):
        group.append(step)
        size += step.nbytes
        if size >= BYTES_PER_ROW_GROUP:
            break
    return group
