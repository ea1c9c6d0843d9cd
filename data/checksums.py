"""Parquet files that cannot be read as other data after a bit has changed.

Parquet's own checksums cover the values in each page, and serve a reader of a few columns. They
leave out the pages' headers, and the footer with the columns' names and the episode's outcome. So
the footer also holds two checksums of ours: one of all the pages, and one of itself.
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

KEY = b"showharness_crc32"
PLACEHOLDER = b"pages:00000000 footer:00000000"
"""Stands in the checksums' place while they are computed."""
BLOCK_BYTES = 2**20


def write_checked(file: BinaryIO, schema: pa.Schema, row_groups: Iterable[pa.Table]) -> None:
    schema = schema.with_metadata({k: v for k, v in schema.metadata.items() if k != KEY})
    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for group in row_groups:
            writer.write_table(group)
        writer.add_key_value_metadata({KEY: PLACEHOLDER})
    start, footer = _footer(file)
    checksums = _pages_checksum(file, start) + _footer_checksum(footer)
    file.seek(start + footer.rindex(PLACEHOLDER))
    file.write(checksums)


@contextmanager
def open_checked(path: Path, whole: bool = False) -> Iterator[pq.ParquetFile]:
    """Check the footer, each page that is read and, if `whole`, every byte.

    A file that was written with no checksums is read without them. A user's script that rewrites
    a file may copy our key into its schema, where it means nothing.
    """
    with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as parquet:
        stored = (parquet.metadata.metadata or {}).get(KEY)
        if stored and KEY not in (parquet.schema_arrow.metadata or {}):
            start, footer = _footer(file)
            before, _, after = footer.rpartition(stored)
            if not stored.endswith(_footer_checksum(before + PLACEHOLDER + after)) or (
                whole and not stored.startswith(_pages_checksum(file, start))
            ):
                raise ValueError("it does not match its checksum")
        yield parquet


def verify_pictures(rows: pa.Table | pa.RecordBatch) -> None:
    """A PNG has checksums of its own, which also serve a journal and a file that has none."""
    for name in rows.column_names:
        for picture in rows[name] if name.startswith("image_") else ():
            try:
                Image.open(io.BytesIO(picture["bytes"].as_py())).verify()
            except (OSError, SyntaxError, Image.DecompressionBombError) as error:
                raise ValueError(f"a picture in {name} is damaged") from error


def _footer(file: BinaryIO) -> tuple[int, bytes]:
    """Its place and its bytes. Its length and four fixed bytes follow it, and end the file."""
    file.seek(-8, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    return file.seek(-8 - length, os.SEEK_END), file.read(length)


def _footer_checksum(footer: bytes) -> bytes:
    return b"footer:%08x" % zlib.crc32(footer)


def _pages_checksum(file: BinaryIO, end: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, end, BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(BLOCK_BYTES, end - start)), checksum)
    return b"pages:%08x " % checksum
