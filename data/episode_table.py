"""An episode in the form in which it is edited: its rows in memory, and its pictures outside."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.episodes import Episode
from showharness.data.pictures import PictureFiles, as_png_files, picture_columns
from showharness.data.schema import (
    EpisodeHeader,
    Step,
    arrow_schema,
    to_row,
    with_header,
)
from showharness.data.store import write_episode


@dataclass(frozen=True)
class EpisodeTable:
    """An episode's content. Each change returns a copy, and only `write` reads the pictures."""

    header: EpisodeHeader
    schema: pa.Schema
    """All columns of the file, with those of the pictures."""
    rows: pa.Table
    """One row for each step, without the pictures."""
    pictures: Sequence[PictureFiles]
    """Each row's pictures."""

    @classmethod
    def read(cls, episode: Episode) -> Self:
        """Read a saved episode."""
        pictures = episode.pictures()
        return cls(episode.header, pq.read_schema(episode.path), episode.table(), pictures)

    @classmethod
    def from_steps(cls, episode_id: str, header: EpisodeHeader, steps: Sequence[Step]) -> Self:
        """Convert the steps of a new episode."""
        schema = arrow_schema(header)
        rows = [to_row(episode_id, index, step) for index, step in enumerate(steps)]
        pictures = [as_png_files(step.observation.images) for step in steps]
        picture_names = [f"image_{camera}" for camera in header.setup.cameras]
        table = pa.Table.from_pylist(rows, schema).drop_columns(picture_names)
        return cls(header, schema, table, pictures)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, steps: slice) -> Self:
        return replace(self, rows=self.rows[steps], pictures=self.pictures[steps])

    def with_columns(self, **columns: Sequence[object]) -> Self:
        """Return a copy with new values in the named columns."""
        rows = self.rows
        for name, values in columns.items():
            field = rows.field(name)
            index = rows.column_names.index(name)
            rows = rows.set_column(index, field, pa.array(values, field.type))
        return replace(self, rows=rows)

    def with_header(self, **changes: object) -> Self:
        """Return a copy with new values in the named fields of the header."""
        return replace(self, header=self.header.model_copy(update=changes))

    def write(self, path: Path) -> Episode:
        """Write the episode atomically. `path` may be the file that it was read from."""
        schema = with_header(self.schema, self.header)
        steps = (
            pa.RecordBatch.from_pylist([row | picture_columns(files)], schema)
            for row, files in zip(self.rows.to_pylist(), self.pictures, strict=True)
        )
        write_episode(path, schema, steps)
        return Episode(path, self.header)
