"""Parquet files that cannot be read as other data after a bit has changed.

Parquet's own checksums cover the pages. They leave out the footer, which has the columns' names
and the episode's outcome, so the footer gets a checksum of ours.
"""

import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

FOOTER_KEY = b"showharness_footer"
PLACEHOLDER = b"crc32:00000000"
"""Stands in the checksum's place while the checksum is computed."""


def write_checked(file: BinaryIO, schema: pa.Schema, row_groups: Iterable[pa.Table]) -> None:
    schema = schema.with_metadata({k: v for k, v in schema.metadata.items() if k != FOOTER_KEY})
    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for group in row_groups:
            writer.write_table(group)
        writer.add_key_value_metadata({FOOTER_KEY: PLACEHOLDER})
    footer = _footer(file)
    file.seek(footer.rindex(PLACEHOLDER) - len(footer), os.SEEK_CUR)
    file.write(_checksum(footer))


@contextmanager
def open_checked(path: Path) -> Iterator[pq.ParquetFile]:
    """A file that was written with no checksums is read without them.

    A user's script that rewrites a file may copy our key into its schema, where it means nothing.
    """
    with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as parquet:
        stored = (parquet.metadata.metadata or {}).get(FOOTER_KEY)
        if stored and FOOTER_KEY not in (parquet.schema_arrow.metadata or {}):
            before, _, after = _footer(file).rpartition(stored)
            if _checksum(before + PLACEHOLDER + after) != stored:
                raise ValueError("its footer does not match its checksum")
        yield parquet


def verify_pictures(rows: pa.Table | pa.RecordBatch) -> None:
    """A PNG has checksums of its own, which also serve a journal and a file that has none."""
    for name in rows.column_names:
        for picture in rows[name] if name.startswith("image_") else ():
            try:
                Image.open(io.BytesIO(picture["bytes"].as_py())).verify()
            except (OSError, SyntaxError, Image.DecompressionBombError) as error:
                raise ValueError(f"a picture in {name} is damaged") from error


def _footer(file: BinaryIO) -> bytes:
    """A Parquet file ends with its footer, the footer's length and four fixed bytes."""
    file.seek(-8, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-8 - length, os.SEEK_END)
    return file.read(length)


def _checksum(footer: bytes) -> bytes:
    return b"crc32:%08x" % zlib.crc32(footer)
