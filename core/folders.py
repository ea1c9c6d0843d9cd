"""Locks a command's output folder, and fills it only when all of the output is ready."""

import errno
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy, FileLock, Timeout

from showharness.errors import ShowHarnessError
from showharness.files import file_digest, move_durably, require_writable, sync
from showharness.signals import defer_signals

STAGING_FOLDER = ".partial"
"""The subfolder of an output folder that holds files while they are being written."""


@contextmanager
def lock_folder(folder: Path, command: str) -> Iterator[None]:
    """Create a writable output folder, and keep other commands out of it until the block ends."""
    require_writable(folder)
    with _lock(folder / ".lock", command, folder):
        yield


def is_locked(lock_file: Path) -> bool:
    """Return whether a running process holds a lock. This needs no permission to write."""
    try:
        with lock_file.open("rb") as file:
            if sys.platform == "win32":
                with FileLock(lock_file, blocking=False):
                    return False
            import fcntl

            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
    except OSError as error:  # On storage without locks, the file's presence is the lock.
        return error.errno != errno.ENOENT


def has_visible_entries(folder: Path) -> bool:
    """True if the folder holds any file or folder whose name does not begin with a dot."""
    return any(folder.glob("[!.]*"))


def is_in_use(path: Path) -> bool:
    """True unless the path does not exist, or is a folder with only hidden files."""
    return path.is_file() or has_visible_entries(path)


def has_unfinished_output(out: Path) -> bool:
    """True if a command is writing to the folder, or was killed while it did."""
    return (out / STAGING_FOLDER).is_dir()


@contextmanager
def staged_output(out: Path, command: str, must_be_empty: bool = True) -> Iterator[Path]:
    """Yield a hidden folder, whose entries are moved to `out` if the block ends without error.

    A command that was killed can be run again. What it had already moved is accepted if it equals
    the new output. Nothing in `out` is ever replaced.
    """
    if must_be_empty and is_in_use(out) and not has_unfinished_output(out):
        raise _in_use_error(out)
    require_writable(out)
    staging = out / STAGING_FOLDER / "output"
    staging.parent.mkdir(exist_ok=True)
    with _lock(staging.parent / ".lock", command, out) as lock:
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            yield staging
            flush_files(staging)
            _move_entries(staging, out)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            lock.release()  # Windows and NFS cannot remove a folder that holds an open file
            shutil.rmtree(staging.parent, ignore_errors=True)


def flush_files(folder: Path) -> None:
    """Put every file under a new folder on the disk, with the permissions of the user's umask."""
    for file in filter(Path.is_file, folder.rglob("*")):
        # safetensors lets only the owner read a file. A network drive may refuse the change.
        with suppress(OSError):
            file.chmod(folder.stat().st_mode & 0o666)
        with file.open("r+b") as stream:
            sync(stream.fileno())


def _lock(lock_file: Path, command: str, folder: Path) -> "AcquireReturnProxy[Any]":
    try:
        return FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise ShowHarnessError(
            f"Another `{command}` is at work in {folder}. Let it end, or choose another --out."
        ) from None


def _move_entries(staging: Path, out: Path) -> None:
    entries = sorted(staging.iterdir())
    moved_before = [entry for entry in entries if (out / entry.name).exists()]
    if any(_digests(entry) != _digests(out / entry.name) for entry in moved_before):
        raise _in_use_error(out)
    with defer_signals():
        for entry in entries:
            if entry not in moved_before:
                move_durably(entry, out / entry.name)


def _digests(entry: Path) -> dict[Path, str]:
    files = filter(Path.is_file, (entry, *entry.rglob("*")))
    return {file.relative_to(entry): file_digest(file) for file in files}


def _in_use_error(out: Path) -> ShowHarnessError:
    return ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")
