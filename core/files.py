"""Writes a file whole or not at all, and reads the JSON files that carry a format version."""

import errno
import hashlib
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import psutil
from pydantic import TypeAdapter

from showharness.errors import ShowHarnessError, describe_os_error, one_line
from showharness.text import read_text

T = TypeVar("T")
MAX_JSON_BYTES = 100_000_000
LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"
UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
"""How a network drive or a bucket's mount answers a call that it does not have."""
ABANDONED_AFTER_S = 24 * 3600
"""A partial file that has not changed for this long is deleted, whichever machine wrote it."""
_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"


@contextmanager
def atomic_write(target: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file that replaces `target` when the block ends, and only if it ends without error.

    Until then it is a hidden file in the folder `staging`, which by default is the target's folder.
    """
    folder = staging or target.parent
    folder.mkdir(exist_ok=True)
    _remove_abandoned_files(folder)
    partial = _partial_path(folder, target.stem)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            sync(file.fileno())
        move_durably(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    """Write text atomically, with one newline at its end."""
    with atomic_write(path) as file:
        file.write(text.rstrip("\n").encode() + b"\n")


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def move_durably(source: Path, target: Path) -> None:
    """Rename a file in one step, and make sure that the new name is on the disk."""
    target.parent.mkdir(exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV or source.parent == target.parent:
            raise
        # A link or a mount has put the target's folder on another disk.
        with source.open("rb") as content, atomic_write(target) as file:
            shutil.copyfileobj(content, file)
        source.unlink()
    sync_folder(target.parent)


def sync(descriptor: int) -> None:
    """Flush an open file or folder to the disk, if its storage can do that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED_ERRORS:
            raise


def sync_folder(folder: Path) -> None:
    """Flush a folder, so that its new names survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def require_writable(folder: Path) -> None:
    """Create a folder, and try what an atomic write needs. Call it before work that takes time."""
    first, second = _partial_path(folder, "test"), _partial_path(folder, "test")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            first.write_bytes(b"test")
            first.replace(second)
        finally:
            first.unlink(missing_ok=True)
        second.unlink()
    except FileExistsError as error:
        raise ShowHarnessError(f"Cannot write to {folder}. It is a file, not a folder.") from error
    except OSError as error:
        cause = describe_os_error(OSError(error.errno, error.strerror))  # without our file's name
        raise ShowHarnessError(f"Cannot write to {folder}. {cause}") from error


def require_not_lfs_pointer(*paths: Path) -> None:
    """Refuse a file whose content Git LFS has not downloaded. Other faults are ignored."""
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            if file.read(len(LFS_POINTER_START)) == LFS_POINTER_START:
                raise ShowHarnessError(
                    f"{path} is only a Git LFS pointer. Install Git LFS, and run `git lfs pull` "
                    "in the clone."
                )


def read_json(schema: TypeAdapter[T], path: Path, fix: str = "Restore it") -> T:
    """Read and check a JSON file. `fix` tells the user what to do if it is damaged."""
    with explain_invalid(path, fix):
        return schema.validate_json(read_text(path, MAX_JSON_BYTES))


@contextmanager
def explain_invalid(
    source: Path | str, fix: str = "Restore it", *also: type[Exception]
) -> Iterator[None]:
    """Turn a failure to parse stored data into an error that names the data and the fix.

    Args:
        also: The types of error that mean such a failure, besides `ValueError`.
    """
    failures: tuple[type[Exception], ...] = (ValueError, *also)
    try:
        yield
    except failures as error:
        require_not_lfs_pointer(Path(source))
        raise ShowHarnessError(
            f"{source} is not valid: {one_line(error)[:200]}. {fix} or, if a later showharness "
            "wrote it, upgrade."
        ) from error


def _partial_path(folder: Path, stem: str) -> Path:
    """Return a hidden name that tells which machine and process are writing the file."""
    return folder / f".{stem[:50]}.{_MACHINE}-{os.getpid()}-{secrets.token_hex(4)}.partial"


@cache  # so that a process lists each folder only once
def _remove_abandoned_files(folder: Path) -> None:
    """Delete the partial files that killed commands have left in a folder."""
    for path in folder.glob(".*.partial"):
        writer = re.search(r"\.([0-9a-f]{8})-(\d+)-[0-9a-f]{8}\.partial$", path.name)
        if not writer:
            continue  # another program's file
        has_died = writer[1] == _MACHINE and not psutil.pid_exists(int(writer[2]))
        with suppress(OSError):
            if has_died or time.time() - path.stat().st_mtime > ABANDONED_AFTER_S:
                path.unlink()
