"""Reads a dataset: a folder with one closed Parquet file an episode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.schema import METADATA_KEY, Header, Step, from_row
from showharness.errors import ShowHarnessError, reason
from showharness.types import Move

EPISODES = "data"
JOURNALS = ".journal"
"""Hidden, so that `load_dataset` and the Hub pass it over."""


@dataclass(frozen=True)
class Episode:
    path: Path
    header: Header

    @classmethod
    def open(cls, path: Path) -> Self:
        with _explained(path):
            metadata = pq.read_schema(path).metadata or {}
            if METADATA_KEY not in metadata:
                raise ValueError("showharness did not write it")
            return cls(path, Header.model_validate_json(metadata[METADATA_KEY]))

    @property
    def id(self) -> str:
        return self.path.stem

    def steps(self, pictures: bool = True) -> list[Step]:
        """Every step, each with the observation that was made live."""
        steps: list[Step] = []
        past: tuple[Move, ...] = ()
        with _explained(self.path), pq.ParquetFile(self.path) as file:
            columns = [c for c in file.schema_arrow.names if pictures or not c.startswith("image_")]
            for row in file.read(columns).to_pylist():
                steps.append(from_row(row, past))
                past += (steps[-1].move,)
        return steps


def episode_files(folder: Path) -> list[Path]:
    """Oldest first, as ids begin with the time."""
    return sorted((folder / EPISODES).glob("[!.]*.parquet"))


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise ShowHarnessError(
            f"There is no dataset folder at {folder}. Check the path, or make one with "
            "`showharness record` or `showharness collect`."
        )


def read_episodes(folder: Path) -> list[Episode]:
    """A dataset's episodes, of which there may be none."""
    require_folder(folder)
    episodes = [Episode.open(path) for path in episode_files(folder)]
    for episode in episodes:
        if episode.header.setup != episodes[0].header.setup:
            raise ShowHarnessError(
                f"{episode.path} has {episode.header.setup}, but {episodes[0].path.name} has "
                f"{episodes[0].header.setup}. Keep each set-up in a folder of its own."
            )
    return episodes


def require_episodes(folder: Path) -> list[Episode]:
    if episodes := read_episodes(folder):
        return episodes
    raise ShowHarnessError(
        f"The dataset {folder} has no episodes. "
        "Add some with `showharness record` or `showharness collect`."
    )


def next_seed(folder: Path, below: int) -> int:
    """The seed after a dataset's highest under `below`, so that new episodes get new layouts."""
    used = (Episode.open(path).header.seed for path in episode_files(folder))
    return max((seed + 1 for seed in used if seed < below), default=0)


def find_episode(folder: Path, name: str) -> Episode:
    """An episode by its id, or by its place in the dataset, counting from 0."""
    episodes = require_episodes(folder)
    for index, episode in enumerate(episodes):
        if name in (episode.id, episode.path.name, str(index)):
            return episode
    raise ShowHarnessError(
        f"{folder} has no episode {name!r}. Give a number from 0 to {len(episodes) - 1}, "
        f"or an id such as {episodes[0].id}."
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ShowHarnessError(
            f"Cannot read the episode {path}: {reason(error)}. Move it out of the dataset or, "
            "if a later showharness wrote it, upgrade."
        ) from error
