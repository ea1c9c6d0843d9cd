"""Keeps the feature cache within its size limit, by deleting the files that were used longest ago.

A file's modification time is when a run last claimed it. Each run holds a lock file, whose time is
the run's start. So no file that is newer than a held lock is deleted.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from showharness.errors import ShowHarnessError
from showharness.folders import is_locked

LIMIT_VARIABLE = "SHOWHARNESS_CACHE_GB"
DEFAULT_LIMIT_GB = 50
SPARE_SHARE = 0.01
"""Each pruning frees this share of the limit beyond what is needed, so that it is rarely done."""


class CacheSpace:
    """The disk space of one cache folder, which other runs may use at the same time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._limit = _read_limit()
        self._spare = 0.0
        """The bytes that can be written before the folder is pruned again."""
        self._claimed: set[Path] = set()
        """The files that this run needs. The time of another user's file cannot be changed."""

    @contextmanager
    def reserve(self, needed: int) -> Iterator[None]:
        """Refuse a run whose `needed` bytes cannot fit. Keep its files until the block ends."""
        self._require_room(needed)
        lock = self._folder / f"{secrets.token_hex(8)}.lock"
        try:
            with FileLock(lock):
                yield
        finally:
            lock.unlink(missing_ok=True)

    def mark_used(self, path: Path) -> int:
        """Record that this run needs a file, and return its size. A missing file has size 0."""
        self._claimed.add(path)
        with suppress(OSError):  # the file may be missing, or belong to another user
            os.utime(path)
        return status.st_size if (status := _stat(path)) else 0

    def make_room(self, size: int) -> None:
        """Delete old files until `size` more bytes fit, both in the limit and on the disk."""
        if size > self._spare:
            self._spare = size + SPARE_SHARE * self._limit
            self._prune(self._spare)
        self._spare -= size

    def delete_unused(self) -> None:
        """Delete every file that no running training needs."""
        self._prune(float("inf"))

    def _require_room(self, needed: int) -> None:
        if needed > self._limit:
            problem = f"the cache's limit is {self._limit / 1e9:g} GB. Raise {LIMIT_VARIABLE}"
        elif needed > (room := self._free() + sum(s.st_size for s in self._files().values())):
            problem = (
                f"{self._folder} has room for {room / 1e9:.3g} GB. Set SHOWHARNESS_CACHE to a "
                "folder on a larger disk"
            )
        else:
            return
        raise ShowHarnessError(
            f"The encoded pictures need about {needed / 1e9:.3g} GB, but {problem}. Or start a "
            "new run with fewer --cameras, --augment 0 or --mirror off."
        )

    def _prune(self, wanted: float) -> None:
        files = self._files()
        room = min(self._free(), self._limit - sum(status.st_size for status in files.values()))
        if room >= wanted:
            return
        held = [path for path in files if path.suffix == ".lock" and is_locked(path)]
        oldest_run = min((files[path].st_mtime for path in held), default=float("inf"))
        for path in sorted(files.keys() - self._claimed, key=lambda path: files[path].st_mtime):
            if room >= wanted:
                return
            # Look again, because a run may have claimed the file in the meantime.
            if (status := _stat(path)) and status.st_mtime < oldest_run:
                with suppress(OSError):
                    path.unlink()
                    room += status.st_size

    def _files(self) -> dict[Path, os.stat_result]:
        return {path: status for path in self._folder.iterdir() if (status := _stat(path))}

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free


def _read_limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text) * 1e9
    raise ShowHarnessError(f"{LIMIT_VARIABLE} must be a number of gigabytes above 0, not {text!r}.")


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None
