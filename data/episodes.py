"""Reads a dataset: a folder with one closed Parquet file an episode."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.checksums import open_checked, verify_pictures
from showharness.data.schema import Header, Step, from_rows, header_of
from showharness.errors import ShowHarnessError, reason
from showharness.hub import is_hub_id, local_folder

EPISODES = "data"
TWIN = "-retold"
"""Ends the id of an episode that has the pictures of another."""
JOURNALS, BIN = ".journal", ".bin"
"""Hidden, so that `load_dataset` and the Hub pass them over."""
SHARED_FILES = ("README.md", f"{EPISODES}/[!.]*.parquet")


@dataclass(frozen=True)
class Episode:
    path: Path
    header: Header

    @classmethod
    def open(cls, path: Path) -> Self:
        with explained(path), open_checked(path) as file:
            return cls(path, header_of(file.metadata))

    @property
    def id(self) -> str:
        return self.path.stem

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        with explained(self.path), open_checked(self.path, whole=columns is None) as file:
            return _read(file, columns)

    def steps(self, pictures: bool = True) -> list[Step]:
        with explained(self.path), open_checked(self.path, whole=pictures) as file:
            columns = [c for c in file.schema_arrow.names if pictures or not c.startswith("image_")]
            return from_rows(_read(file, columns).to_pylist())

    def verify(self) -> None:
        """Read all of it, so that a damaged file is not copied on as if it were whole."""
        self.steps()

    def why_skipped(self, step: Step, policy_steps: bool = False) -> str | None:
        """Why a step is not one to learn from, if it is not."""
        if step.excluded:
            return "excluded"
        if step.source == "plugin" or (step.source == "policy" and not policy_steps):
            return f"chosen by a {step.source}"
        if step.move.result in ("refused", "interrupted"):
            return step.move.result
        if not self.header.outcome.success and step.source != "intervention":
            return "in failed episodes"
        return None


def _read(file: pq.ParquetFile, columns: Sequence[str] | None) -> pa.Table:
    table = file.read(columns, use_threads=False)
    if len(table) != file.metadata.num_rows:  # the header of a page has no checksum
        raise ValueError("some of its rows are missing")
    verify_pictures(table)
    return table.replace_schema_metadata(file.schema_arrow.metadata)  # without the checksum


def episode_names(folder: Path, place: str = EPISODES) -> list[str]:
    """File names, oldest first, as ids begin with the time."""
    names = os.listdir(folder / place) if (folder / place).is_dir() else []  # noqa: PTH208 - speed
    return sorted(name for name in names if name.endswith(".parquet") and name[0] != ".")


def locate(dataset: Path) -> Path:
    """The folder to read a dataset from. A Hub id is downloaded."""
    folder = local_folder(dataset, "dataset", SHARED_FILES)
    if not folder.is_dir():
        raise ShowHarnessError(
            f"There is no dataset folder at {folder}. Check the path, or make one with "
            "`showharness record` or `showharness collect`."
        )
    if not (episode_names(folder) or (folder / JOURNALS).is_dir()) and any(folder.glob("[!.]*")):
        near = [f for f in (folder.parent, *sorted(folder.iterdir())) if episode_names(f)]
        mend = f"Did you mean {near[0]}?" if near else "Check the path."
        raise ShowHarnessError(f"{folder} is not a dataset, and has no episodes. {mend}")
    return folder


def require_own_folder(dataset: Path) -> None:
    if is_hub_id(dataset):
        raise ShowHarnessError(
            f"There is no dataset folder at {dataset}. If it is on the Hub, change a copy: "
            f"`showharness data merge {dataset} --out FOLDER`."
        )
    locate(dataset)


def read_episodes(dataset: str | Path) -> list[Episode]:
    """The episodes of a dataset's folder or Hub id, oldest first. There may be none."""
    folder = locate(Path(dataset))
    episodes = [Episode.open(folder / EPISODES / name) for name in episode_names(folder)]
    require_one_setup(episodes)
    return episodes


def require_one_setup(episodes: Sequence[Episode]) -> None:
    for episode in episodes:
        if episode.header.setup != episodes[0].header.setup:
            raise ShowHarnessError(
                f"{episode.path} has {episode.header.setup}, but {episodes[0].path} has "
                f"{episodes[0].header.setup}. Keep each set-up in a folder of its own."
            )


def require_episodes(dataset: Path) -> list[Episode]:
    if episodes := read_episodes(dataset):
        return episodes
    raise ShowHarnessError(
        f"The dataset {dataset} has no episodes. "
        "Add some with `showharness record` or `showharness collect`."
    )


def find_episode(folder: Path, name: str, place: str = EPISODES) -> Path:
    """An episode's file, by its id or by its place in the dataset, counting from 0."""
    files = episode_names(folder, place)
    for index, file in enumerate(files):
        if name.strip() in (file, file.removesuffix(".parquet"), str(index)):
            return folder / place / file
    mend = f"Give a number from 0 to {len(files) - 1}, or an id." if files else "It is empty."
    raise ShowHarnessError(f"{folder / place} has no episode {name!r}. {mend}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise ShowHarnessError(
            f"Cannot read the episode {path}: {reason(error)}. Copy it again, take it out with "
            "`showharness data delete` or, if a later showharness wrote it, upgrade."
        ) from error
