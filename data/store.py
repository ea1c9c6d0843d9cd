"""A dataset's folder, and the one way that a file gets into it: whole, or not at all."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from showharness.data.card import write_card
from showharness.data.checksums import write_checked
from showharness.data.episodes import EPISODES, JOURNALS, Episode, episode_names
from showharness.data.schema import header_of
from showharness.errors import ShowHarnessError
from showharness.files import atomic_write
from showharness.types import Setup

UNREADABLE = (pa.ArrowException, OSError, ValueError)
ROW_GROUP = 100
"""Steps that are in memory at once, however long an episode is."""


def prepare_dataset(folder: Path, setup: Setup, newcomer: str = "the rig") -> None:
    """Create a dataset, or check that episodes of this set-up may be added to it."""
    if names := episode_names(folder):
        require_setup(
            folder, Episode.open(folder / EPISODES / names[0]).header.setup, setup, newcomer
        )
    for journal in journals(folder):  # an empty dataset belongs to whoever began first
        with suppress(*UNREADABLE), pa.OSFile(str(journal)) as stream:
            begun = header_of(pa.ipc.open_stream(stream).schema)
            require_setup(folder, begun.setup, setup, newcomer)
    create_dataset(folder)


def create_dataset(folder: Path) -> None:
    """Add whatever a dataset's folder lacks."""
    in_use = folder.is_file() or any(folder.glob("[!.]*"))
    if in_use and not ((folder / JOURNALS).is_dir() or episode_names(folder)):
        raise ShowHarnessError(
            f"{folder} is in use and is not a dataset. Choose a new or empty folder for --out."
        )
    for name in (JOURNALS, EPISODES):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_card(folder)


def journals(folder: Path) -> list[Path]:
    return sorted((folder / JOURNALS).glob("[!.]*.arrows"))


def require_vacant(out: Path) -> None:
    if out.is_file() or any(out.glob("[!.]*")):
        raise ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")


def require_setup(folder: Path, existing: Setup, new: Setup, newcomer: str) -> None:
    if existing != new:
        raise ShowHarnessError(
            f"The dataset {folder} has {existing}, but {newcomer} has {new}. "
            "Choose another folder for --out."
        )


def episode_id(moment: float, unique: str) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y%m%dT%H%M%S%f}-{unique}"


def write_episode(target: Path, schema: pa.Schema, steps: Iterable[pa.RecordBatch]) -> None:
    steps = iter(steps)
    groups = iter(lambda: list(islice(steps, ROW_GROUP)), [])
    with replacing(target.parents[1], target) as file:
        write_checked(file, schema, (pa.Table.from_batches(g).combine_chunks() for g in groups))


def replacing(folder: Path, target: Path) -> AbstractContextManager[BinaryIO]:
    """A file that takes the place of `target`, in the dataset `folder`, once it is on the disk."""
    write_card(folder)
    return atomic_write(target, staging=folder / JOURNALS)


def require_outside(out: Path, dataset: Path) -> None:
    """`load_dataset` would take Parquet files in a subfolder for the dataset's own."""
    if dataset.resolve() in out.resolve().parents:
        raise ShowHarnessError(f"{out} is inside the dataset {dataset}. Choose an --out beside it.")
