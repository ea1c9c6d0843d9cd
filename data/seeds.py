"""Assigns seeds, so that recorders which write to the same dataset get different layouts.

A layout is the arrangement of the objects in a simulated scene, and the seed decides it. The seeds
from `FIRST_EVAL_SEED` upwards are meant for evaluation. The "end" of a range of seeds is the number
after its last seed.
"""

import os
import secrets
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from showharness.data.episodes import (
    EPISODES_FOLDER,
    JOURNAL_FOLDER,
    Episode,
    episode_file_names,
)
from showharness.data.store import create_dataset
from showharness.errors import ShowHarnessError
from showharness.folders import is_locked
from showharness.types import FIRST_EVAL_SEED

COLLECTION_SUFFIX = ".collection"
"""The end of the name of a file that keeps its seeds even after a crash. See `collection.py`."""


class SeedClaim:
    """Reserves a range of seeds for one recorder.

    A claim is a locked file whose name begins with the end of the range. The lock is released when
    the process ends, so the seeds of a recorder that crashed become free again.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: FileLock | None = None

    def take(self, count: int = 1, first: int = 0, exact: bool = False) -> range:
        """Release any earlier claim, then claim and return `count` consecutive seeds.

        Args:
            first: The lowest seed that may be returned.
            exact: Start exactly at `first`, even if those seeds have been used.
        """
        create_dataset(self._folder)
        with FileLock(self._folder / ".lock"):
            self.close()
            # Claims are read before episodes. A recorder saves its episodes before it releases its
            # claim, so in this order no seed can be missed.
            claimed_ends = list(self._claimed_ends())
            if not exact:
                ends = [*claimed_ends, *self._reserved_ends(count), *self._recorded_ends()]
                first = _first_unused(first, count, ends)
            name = f"{first + count}.{secrets.token_hex(4)}.claim"
            self._lock = FileLock(self._folder / JOURNAL_FOLDER / name, thread_local=False)
            self._lock.acquire()
        return range(first, first + count)

    def close(self) -> None:
        """Release the claim."""
        if self._lock:
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock = None

    def _claimed_ends(self) -> Iterator[int]:
        """Yield the end of each range that another running recorder has claimed.

        This also deletes the claim files of processes that have died.
        """
        for claim in (self._folder / JOURNAL_FOLDER).glob("[0-9]*.claim"):
            if is_locked(claim):
                yield int(claim.name.partition(".")[0])
            else:
                claim.unlink(missing_ok=True)

    def _reserved_ends(self, count: int) -> Iterator[int]:
        """Yield the end of each unfinished collection's range.

        A collection may have been given up, so it never pushes others to the evaluation's seeds.
        """
        records = (self._folder / JOURNAL_FOLDER).glob(f"[0-9]*{COLLECTION_SUFFIX}")
        ends = (int(record.name.partition(".")[0]) for record in records)
        return (end for end in ends if end + count <= FIRST_EVAL_SEED)

    def _recorded_ends(self) -> Iterator[int]:
        """Yield each saved episode's seed plus one."""
        for name in episode_file_names(self._folder):
            try:
                seed = _read_seed(self._folder, name)
            except ShowHarnessError:
                if os.path.lexists(self._folder / EPISODES_FOLDER / name):
                    raise
                continue  # another recorder has just reopened it
            if seed is not None:
                yield seed + 1


def _first_unused(lowest: int, count: int, used_ends: Sequence[int]) -> int:
    """Return the seed after those in use, staying below the evaluation's seeds if possible."""
    ends = [lowest, *used_ends]
    first = max(end for end in ends if end <= max(lowest, FIRST_EVAL_SEED))
    return max(ends) if first + count > FIRST_EVAL_SEED else first


@lru_cache(maxsize=2**16)
def _read_seed(folder: Path, name: str) -> int | None:
    """Return an episode's seed. No edit changes the seed, so it is safe to cache."""
    return Episode.open(folder / EPISODES_FOLDER / name).header.seed
