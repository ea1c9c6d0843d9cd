"""Hands out seeds, so that recorders which share a folder get different layouts."""

import secrets
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.data.bin import delete
from showharness.data.episodes import EPISODES, JOURNALS, Episode, episode_names, read_episodes
from showharness.data.store import create_dataset
from showharness.types import UNSEEN_SEED


class SeedClaim:
    """One recorder's seeds. A claim is a locked file, so it ends when its process does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: FileLock | None = None

    def take(self, count: int = 1, first: int = 0, exact: bool = False) -> range:
        """Give up the seeds held, and claim the next unused ones from `first` on.

        If `exact`, they begin at `first`, used or not.
        """
        create_dataset(self._folder)
        with FileLock(self._folder / ".lock"):
            self.close()
            if not exact:  # a recorder saves its episodes before it gives up its claim
                ends = [first, *self._claimed_ends(), *self._recorded_ends()]
                first = max(end for end in ends if end <= max(first, UNSEEN_SEED))
                if first + count > UNSEEN_SEED:  # none is left below those of `eval`
                    first = max(ends)
            name = f"{first + count}.{secrets.token_hex(4)}.claim"
            self._lock = FileLock(self._folder / JOURNALS / name, thread_local=False)
            self._lock.acquire()
        return range(first, first + count)

    def close(self) -> None:
        if self._lock:
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock = None

    def _claimed_ends(self) -> Iterator[int]:
        for claim in (self._folder / JOURNALS).glob("[0-9]*.claim"):
            try:
                with FileLock(claim, blocking=False):
                    pass
                claim.unlink(missing_ok=True)  # its process has died
            except Timeout:
                yield int(claim.name.partition(".")[0])

    def _recorded_ends(self) -> Iterator[int]:
        seeds = (_seed(self._folder, name) for name in episode_names(self._folder))
        return (seed + 1 for seed in seeds if seed is not None)


def played_seeds(folder: Path) -> set[int | None]:
    """For scripted work that resumes. Episodes that were cut short go to the bin."""
    episodes = read_episodes(folder) if episode_names(folder) else []
    if stubs := [episode.id for episode in episodes if episode.header.outcome.is_cut_short]:
        delete(folder, stubs)
    return {episode.header.seed for episode in episodes if episode.id not in stubs}


@lru_cache(maxsize=2**16)
def _seed(folder: Path, name: str) -> int | None:
    """No edit changes an episode's seed, so a recorder reads each file once."""
    return Episode.open(folder / EPISODES / name).header.seed
