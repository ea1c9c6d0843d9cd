"""Writes and reads Parquet files with checksums, so that a damaged file gives an error.

Parquet stores each column in blocks that it calls pages. Its own checksums cover the values in each
page, which is enough when only a few columns are read. Those checksums do not cover the page
headers, or the footer, which holds the column names and the episode's outcome. So we add two
checksums to the footer: one of all pages, and one of the footer.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

CHECKSUM_KEY = b"showharness_crc32"
PLACEHOLDER = b"pages:00000000 footer:00000000"
"""The text that is first written where the checksums will go. The footer's checksum is computed
while the footer holds this text."""
BLOCK_BYTES = 2**20
"""How much of a file is read at a time to compute its checksum."""


def write_checked(file: BinaryIO, schema: pa.Schema, row_groups: Iterable[pa.Table]) -> None:
    """Write a Parquet file with checksums. `file` must be open for both writing and reading."""
    metadata = {key: value for key, value in schema.metadata.items() if key != CHECKSUM_KEY}
    schema = schema.with_metadata(metadata)
    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for group in row_groups:
            writer.write_table(group)
        writer.add_key_value_metadata({CHECKSUM_KEY: PLACEHOLDER})
    footer_start, footer = _read_footer(file)
    checksums = _pages_checksum(file, footer_start) + _footer_checksum(footer)
    file.seek(footer_start + footer.rindex(PLACEHOLDER))
    file.write(checksums)


@contextmanager
def open_checked(path: Path, whole: bool = False) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file, and check its footer and each page that is read.

    A file that was written without checksums is read without checks.

    Args:
        whole: Also check every other byte of the file, before anything is read.

    Raises:
        ValueError: If a checksum does not match.
    """
    with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as parquet:
        stored = (parquet.metadata.metadata or {}).get(CHECKSUM_KEY)
        # A user's script that rewrites a file may copy the old checksums into the new schema.
        is_stale_copy = CHECKSUM_KEY in (parquet.schema_arrow.metadata or {})
        if stored and not is_stale_copy and not _checksums_match(file, stored, whole):
            raise ValueError("it does not match its checksum")
        yield parquet


def _checksums_match(file: BinaryIO, stored: bytes, whole: bool) -> bool:
    footer_start, footer = _read_footer(file)
    before, _, after = footer.rpartition(stored)
    if not stored.endswith(_footer_checksum(before + PLACEHOLDER + after)):
        return False
    return not whole or stored.startswith(_pages_checksum(file, footer_start))


def _read_footer(file: BinaryIO) -> tuple[int, bytes]:
    """Return the offset of the footer in the file, and its bytes."""
    # A Parquet file ends with the footer, the footer's length in 4 bytes, and the 4 bytes "PAR1".
    file.seek(-8, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    start = file.seek(-8 - length, os.SEEK_END)
    return start, file.read(length)


def _footer_checksum(footer: bytes) -> bytes:
    return b"footer:%08x" % zlib.crc32(footer)


def _pages_checksum(file: BinaryIO, end: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, end, BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(BLOCK_BYTES, end - start)), checksum)
    return b"pages:%08x " % checksum
