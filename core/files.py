"""Writes a file whole or not at all, and reads the JSON files that carry a format version."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from showharness.errors import ShowHarnessError, one_line
from showharness.text import read_text

T = TypeVar("T")
MAX_JSON_BYTES = 100_000_000
LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"


@contextmanager
def atomic_write(target: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file that replaces `target` when the block ends, and only if it ends without error.

    Until then it is a hidden file in the folder `staging`, which by default is the target's folder.
    """
    partial = (staging or target.parent) / f".{target.stem[:100]}.{secrets.token_hex(4)}.partial"
    partial.parent.mkdir(exist_ok=True)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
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
    source.replace(target)
    sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Flush a folder, so that its new names survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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


@contextmanager
def lock_folder(folder: Path, command: str) -> Iterator[None]:
    """Create an output folder, and keep other commands out of it until the block ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ShowHarnessError(
            f"Another `{command}` is at work in {folder}. Let it end, or choose another --out."
        ) from None
    with lock:
        yield
