"""Says where the files of a LeRobot export are, and reads its Parquet files one row at a time.

"Frame" is LeRobot's word for a step.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.exchange.source_files import MAX_PICTURE_BYTES
from showharness.errors import ShowHarnessError, one_line
from showharness.files import require_not_lfs_pointer
from showharness.text import clean_task

INFO_FILE = "meta/info.json"
TASKS_FILE = "meta/tasks.parquet"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
FILES_PER_CHUNK = 1000
"""LeRobot keeps its data files in numbered folders, which it calls chunks."""
MAX_ROWS = 1_000_000
MAX_ROW_GROUP_BYTES = 1_000_000_000
"""The limit on the uncompressed size of a row group, which is the part that is read at once."""


def data_file(episode_index: int) -> str:
    """Return the path of a LeRobot episode's frames. Our export has one file for each episode."""
    chunk_index, file_index = divmod(episode_index, FILES_PER_CHUNK)
    return DATA_PATH.format(chunk_index=chunk_index, file_index=file_index)


def picture_feature(camera: str) -> str:
    """Return the name of the column that holds a camera's pictures."""
    return f"observation.images.{camera}"


def read_rows(path: Path, columns: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
    """Yield the rows of a Parquet file, with only one row group in memory at a time."""
    require_not_lfs_pointer(path)
    try:
        with path.open("rb") as file, pq.ParquetFile(file) as parquet:
            _require_within_limits(path, parquet.metadata)
            for group in range(parquet.num_row_groups):
                for batch in parquet.iter_batches(1, [group], columns, use_threads=False):
                    yield from batch.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise ShowHarnessError(
            f"Cannot read {path}: {one_line(error)}. Copy it again, or export again."
        ) from error


def read_tasks(folder: Path) -> dict[int, str]:
    """Return the instruction that each `task_index` stands for."""
    # Older versions of LeRobot give the column of the texts no name, and pandas then makes one up.
    return {
        row["task_index"]: clean_task(row["task" if "task" in row else "__index_level_0__"])
        for row in read_rows(folder / TASKS_FILE)
    }


def frames_digest(path: Path, cameras: Sequence[str]) -> str:
    """Return the SHA-256 of the units, poses and pictures in a data file.

    It covers the values and not the file's bytes, because LeRobot rewrites the file when it only
    changes an instruction.
    """
    digest = hashlib.sha256()
    for frame in read_rows(path):
        values = [frame.get(name) for name in ("units", "label", "observation.state", "action")]
        digest.update(json.dumps(values).encode())
        for camera in cameras:
            digest.update(frame.get(picture_feature(camera), {}).get("bytes") or b"")
    return digest.hexdigest()


class FramePictureReader:
    """Reads the pictures of frames. It keeps one frame, and is fastest when asked in order."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._frames: Iterator[dict[str, Any]] = iter(())
        self._frame_index = -1
        self._frame: dict[str, Any] = {}

    def read(self, path: Path, frame_index: int, camera: str) -> bytes:
        """Return a camera's compressed picture in one frame of a data file."""
        if path != self._path or frame_index < self._frame_index:
            self._path, self._frames, self._frame_index = path, read_rows(path), -1
        while self._frame_index < frame_index:
            self._frame, self._frame_index = next(self._frames, {}), self._frame_index + 1
        picture: bytes = self._frame.get(picture_feature(camera), {}).get("bytes")
        if not picture or len(picture) > MAX_PICTURE_BYTES:
            raise ShowHarnessError(f"A picture in {path} is missing, or over 50 MB. Export again.")
        return picture


def _require_within_limits(path: Path, metadata: pq.FileMetaData) -> None:
    sizes = (metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    if metadata.num_rows > MAX_ROWS or max(sizes, default=0) > MAX_ROW_GROUP_BYTES:
        raise ShowHarnessError(
            f"{path} has over a million rows, or a row group of over 1 GB. Export again."
        )
