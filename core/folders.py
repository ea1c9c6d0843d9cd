"""Locks a command's output folder, and fills it only when all of the output is ready."""

import errno
import filecmp
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.errors import ShowHarnessError
from showharness.files import move_durably, require_writable, sync, sync_folder
from showharness.signals import defer_signals

LOCK_FILE = ".lock"
STAGING_FOLDER = ".partial"
"""The subfolder of an output folder that holds files while they are being written."""


@contextmanager
def lock_folder(folder: Path, command: str) -> Iterator[None]:
    """Create a writable output folder, and keep other commands out of it until the block ends."""
    require_writable(folder)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise ShowHarnessError(
            f"Another `{command}` is at work in {folder}. Let it end, or choose another --out."
        ) from None
    with lock:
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
def staged_output(
    out: Path, command: str, must_be_empty: bool = True, last: str = ""
) -> Iterator[Path]:
    """Yield a hidden folder, whose entries are moved to `out` if the block ends without error.

    A command that was killed can be run again. What it had already moved is accepted if it equals
    the new output. Nothing in `out` is ever replaced.

    Args:
        last: The name of an entry that marks the output as complete, and so is moved last.
    """
    is_half_moved = has_unfinished_output(out) and has_visible_entries(out)
    if must_be_empty and is_in_use(out) and not is_half_moved:
        raise _in_use_error(out)
    staging = out / STAGING_FOLDER
    with lock_folder(out, command):
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            yield staging
            flush_files(staging)
            entries = sorted(staging.iterdir(), key=lambda entry: (entry.name == last, entry.name))
            if not all(_is_part_of(out / entry.name, entry) for entry in entries):
                raise _in_use_error(out)
            is_half_moved = True
            with defer_signals():
                for entry in entries:
                    _move_missing(entry, out / entry.name)
                is_half_moved = False
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):
                if is_half_moved:
                    staging.mkdir()  # so that the next attempt is not refused
                (out / LOCK_FILE).unlink()


def flush_files(folder: Path) -> None:
    """Put every file under a new folder on the disk, with the permissions of the user's umask."""
    for file in filter(Path.is_file, folder.rglob("*")):
        # safetensors lets only the owner read a file. A network drive may refuse the change.
        with suppress(OSError):
            file.chmod(folder.stat().st_mode & 0o666)
        with file.open("r+b") as stream:
            sync(stream.fileno())


def _is_part_of(target: Path, entry: Path) -> bool:
    """True if the new `entry` has every file that is at or under `target`, with the same bytes."""
    files = filter(Path.is_file, (target, *target.rglob("*")))
    pairs = ((file, entry / file.relative_to(target)) for file in files)
    return all(new.is_file() and filecmp.cmp(old, new, shallow=False) for old, new in pairs)


def _move_missing(entry: Path, target: Path) -> None:
    if entry.is_file():
        if not target.exists():
            move_durably(entry, target)
        return
    try:
        entry.replace(target)
        sync_folder(target.parent)
    except OSError:  # part of it is there already, or a bucket's mount cannot rename a folder
        target.mkdir(exist_ok=True)
        for child in entry.iterdir():
            _move_missing(child, target / child.name)


def _in_use_error(out: Path) -> ShowHarnessError:
    return ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")
