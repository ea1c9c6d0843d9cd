"""Reads a dataset, which is a folder with one Parquet file per episode."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, repeat
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.checksums import open_checked
from showharness.data.pictures import LazyFiles, PictureFiles, verify_pictures
from showharness.data.schema import EpisodeHeader, Step, from_rows, picture_files, read_header
from showharness.errors import ShowHarnessError, describe_os_error, one_line
from showharness.files import require_not_lfs_pointer
from showharness.folders import has_visible_entries
from showharness.hub import is_hub_id, resolve_folder

EPISODES_FOLDER = "data"
"""The subfolder for saved episodes."""
JOURNAL_FOLDER = ".journal"
"""The subfolder for episodes that are being recorded. It is hidden, so `datasets.load_dataset`
ignores it."""
BIN_FOLDER = ".bin"
"""The subfolder for deleted episodes. It is hidden, so `datasets.load_dataset` ignores it."""
TWIN_SUFFIX = "-retold"
"""The end of a twin's id. A twin has the pictures of another episode, but other instructions."""
EPISODE_PATTERN = f"{EPISODES_FOLDER}/[!.]*.parquet"
"""Matches the saved episodes, relative to the dataset's folder or Hub repository."""


@dataclass(frozen=True)
class Episode:
    """A saved episode. It holds only the header, and reads the steps from its file on request."""

    path: Path
    header: EpisodeHeader

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the header of an episode file."""
        with explain_read_errors(path), open_checked(path) as file:
            return cls(path, read_header(file.metadata))

    @property
    def id(self) -> str:
        """The episode's id, which is its file's name without the suffix."""
        return self.path.stem

    @property
    def is_twin(self) -> bool:
        """Whether the episode has the pictures and moves of another, with other instructions."""
        return self.id.endswith(TWIN_SUFFIX)

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Read the given columns, with one row per step. By default, all but the pictures."""
        with explain_read_errors(self.path), open_checked(self.path) as file:
            others = [name for name in file.schema_arrow.names if not name.startswith("image_")]
            table = file.read(columns or others, use_threads=False)
            if len(table) != file.metadata.num_rows:  # page checksums do not cover the row count
                raise ValueError("some of its rows are missing")
            # Leave out the file's checksums, which would be wrong after any edit of the table.
            return table.replace_schema_metadata(file.schema_arrow.metadata)

    def pictures(self) -> list[PictureFiles]:
        """Check the whole file's checksum, and return each step's pictures."""
        reader = _PictureReader(self.path, self.header.setup.cameras)
        return [LazyFiles(reader.cameras, partial(reader.read, row)) for row in range(reader.rows)]

    def steps(self, pictures: bool = True) -> list[Step]:
        """Read all steps. With `pictures=False` no picture is read, which is much faster."""
        files: Iterable[PictureFiles] = self.pictures() if pictures else repeat({})
        with explain_read_errors(self.path):
            return from_rows(self.table().to_pylist(), files)

    def verify(self) -> None:
        """Read the whole file, and raise an error if any part of it is damaged."""
        for step in self.steps():
            dict(picture_files(step))

    def skip_reason(self, step: Step, policy_steps: bool = False) -> str | None:
        """Return the reason why training skips a step, or None if it trains on the step.

        Args:
            policy_steps: Whether training also uses the steps that a policy chose.
        """
        if step.excluded:
            return "excluded"
        if step.source == "plugin" or (step.source == "policy" and not policy_steps):
            return f"chosen by a {step.source}"
        if step.move.result in ("refused", "interrupted"):
            return step.move.result
        # An operator's corrections are good examples, even if the episode failed in the end.
        if not self.header.outcome.success and step.source != "intervention":
            return "in failed episodes"
        return None


class _PictureReader:
    """Reads an episode's pictures, and keeps one row group of each camera in memory.

    A short episode is one row group, so its file is not needed again.
    """

    def __init__(self, path: Path, cameras: Sequence[str]) -> None:
        self._path = path
        self.cameras = cameras
        with explain_read_errors(path), open_checked(path, whole=True) as file:
            self._metadata = metadata = file.metadata
            sizes = (metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))
            self._starts = list(accumulate(sizes, initial=0))
            """The first row of each row group, and then the number of rows."""
            self.rows: int = metadata.num_rows
            self._loaded = {camera: self._load(file, 0, camera) for camera in cameras}

    def read(self, row: int, camera: str) -> bytes:
        group = bisect_right(self._starts, row) - 1
        loaded = self._loaded[camera]
        if loaded[0] != group:
            loaded = self._loaded[camera] = -1, []  # frees the old group before the next is read
            with explain_read_errors(self._path), open_checked(self._path) as file:
                if not file.metadata.equals(self._metadata):
                    raise ShowHarnessError(f"The episode {self._path} was edited while in use.")
                loaded = self._loaded[camera] = self._load(file, group, camera)
        return loaded[1][row - self._starts[group]]

    def _load(self, file: pq.ParquetFile, group: int, camera: str) -> tuple[int, list[bytes]]:
        files = []
        for step in file.iter_batches(1, [group], [f"image_{camera}"], use_threads=False):
            verify_pictures(step)
            files.append(step[f"image_{camera}"][0]["bytes"].as_py())
        if len(files) != self._starts[group + 1] - self._starts[group]:
            raise ValueError("some of its pictures are missing")
        return group, files


def episode_file_names(folder: Path, subfolder: str = EPISODES_FOLDER) -> list[str]:
    """Return the names of the episode files, oldest first. Each name begins with its time."""
    if not (folder / subfolder).is_dir():
        return []
    names = os.listdir(folder / subfolder)  # noqa: PTH208 - faster than `iterdir`
    return sorted(name for name in names if name.endswith(".parquet") and name[0] != ".")


def locate_dataset(dataset: Path) -> Path:
    """Return the local folder of a dataset. If `dataset` is a Hub id, download it first."""
    folder = resolve_folder(dataset, "dataset", ("README.md", EPISODE_PATTERN))
    if not folder.is_dir():
        raise ShowHarnessError(
            f"There is no dataset folder at {folder}. Check the path, or make one with "
            "`showharness record` or `showharness collect`."
        )
    if not is_dataset(folder) and has_visible_entries(folder):
        neighbours = [folder.parent, *sorted(folder.iterdir())]
        nearby = [path for path in neighbours if episode_file_names(path)]
        fix = f"Did you mean {nearby[0]}?" if nearby else "Check the path."
        if (folder / "meta" / "info.json").is_file():
            fix = "It is in LeRobot's format. Read it with `showharness data import` first."
        raise ShowHarnessError(f"{folder} is not a dataset, and has no episodes. {fix}")
    return folder


def is_dataset(folder: Path) -> bool:
    """True if the folder has episodes, or has been prepared for recording them."""
    return (folder / JOURNAL_FOLDER).is_dir() or bool(episode_file_names(folder))


def require_local_dataset(dataset: Path) -> None:
    """Raise an error unless this is a dataset folder that can be changed, and not a Hub id."""
    if is_hub_id(dataset):
        raise ShowHarnessError(
            f"There is no dataset folder at {dataset}. If it is on the Hub, change a copy: "
            f"`showharness data merge {dataset} --out FOLDER`."
        )
    locate_dataset(dataset)


def read_episodes(dataset: str | Path) -> list[Episode]:
    """Return the episodes of a dataset folder or Hub id, oldest first. The list may be empty."""
    folder = locate_dataset(Path(dataset))
    episodes = [
        Episode.open(folder / EPISODES_FOLDER / name) for name in episode_file_names(folder)
    ]
    require_one_setup(episodes)
    return episodes


def require_one_setup(episodes: Sequence[Episode]) -> None:
    """Raise an error unless all episodes have the same number of arms and the same cameras."""
    for episode in episodes:
        if episode.header.setup != episodes[0].header.setup:
            raise ShowHarnessError(
                f"{episode.path} has {episode.header.setup}, but {episodes[0].path} has "
                f"{episodes[0].header.setup}. Keep each set-up in a folder of its own."
            )


def require_episodes(dataset: Path) -> list[Episode]:
    """Return the episodes of a dataset, and raise an error if it has none."""
    episodes = read_episodes(dataset)
    if not episodes:
        raise ShowHarnessError(
            f"The dataset {dataset} has no episodes. "
            "Add some with `showharness record` or `showharness collect`."
        )
    return episodes


def find_episode(folder: Path, name: str, subfolder: str = EPISODES_FOLDER) -> Path:
    """Return the path of the episode that `name` gives: an id, or a number counted from 0."""
    files = episode_file_names(folder, subfolder)
    for index, file in enumerate(files):
        if name.strip() in (file, file.removesuffix(".parquet"), str(index)):
            return folder / subfolder / file
    fix = f"Give a number from 0 to {len(files) - 1}, or an id." if files else "It is empty."
    raise ShowHarnessError(f"{folder / subfolder} has no episode {name!r}. {fix}")


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turn any failure to read the episode at `path` into an error that names its cause."""
    try:
        yield
    except FileNotFoundError as error:
        raise ShowHarnessError(
            f"The episode {path} was moved or deleted while it was in use, or is a broken link."
        ) from error
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        if isinstance(error, OSError) and error.errno:  # the storage failed, and not the episode
            raise ShowHarnessError(f"Cannot read {path}. {describe_os_error(error)}") from error
        require_not_lfs_pointer(path)
        raise ShowHarnessError(
            f"Cannot read the episode {path}: {one_line(error)}. Copy it again, take it out with "
            "`showharness data delete` or, if a later showharness wrote it, upgrade."
        ) from error
