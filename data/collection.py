"""Remembers a collection of scripted episodes until it is done, so that it can be continued.

The record is an empty file in the journal folder, named `END.KEY.FIRST_ID.collection`. END is the
number after the collection's last seed, so other recorders leave those seeds alone. KEY stands for
what was requested.
"""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.data.bin import delete_episodes
from showharness.data.episodes import JOURNAL_FOLDER, Episode, is_dataset, read_episodes
from showharness.data.journal import recover_episodes
from showharness.data.seeds import COLLECTION_SUFFIX, SeedClaim
from showharness.data.store import make_episode_id
from showharness.files import atomic_write


@dataclass(frozen=True)
class Collection:
    """Where a collection began."""

    first_seed: int
    first_id: str
    """An episode with a lower id was recorded before the collection began."""
    is_continued: bool


@contextmanager
def start_collection(
    dataset: Path, request: str, count: int, first_seed: int | None
) -> Iterator[Collection]:
    """Reserve `count` seeds, or continue an interrupted collection with the same `request`.

    The collection is done if the block ends without error. The dataset must exist.

    Args:
        first_seed: The first seed of a new collection. None takes the dataset's next unused seed.
    """
    folder = dataset / JOURNAL_FOLDER
    with _lock_key(folder, request) as key, closing(SeedClaim(dataset)) as claim:
        if record := next(folder.glob(f"*.{key}.*{COLLECTION_SUFFIX}"), None):
            end, _, first_id = record.stem.split(".")
            collection = Collection(int(end) - count, first_id, is_continued=True)
            claim.take(count, collection.first_seed, exact=True)
        else:
            seeds = claim.take(count, first_seed or 0, exact=first_seed is not None)
            collection = Collection(seeds.start, make_episode_id(time.time(), ""), False)
            record = folder / f"{seeds.stop}.{key}.{collection.first_id}{COLLECTION_SUFFIX}"
            record.touch()
        yield collection
        record.unlink()


def save_run_file(dataset: Path, text: str, is_continued: bool) -> None:
    """Save a collection's run file as `collect.toml`, or else `collect-2.toml` and so on.

    The file holds local paths. Only the episodes and the card ever leave a dataset's folder.
    """
    content = text.encode()
    with FileLock(dataset / ".lock"):  # another collection may be choosing a name too
        for number in itertools.count(1):
            path = dataset / ("collect.toml" if number == 1 else f"collect-{number}.toml")
            if not path.exists():
                with atomic_write(path, staging=dataset / JOURNAL_FOLDER) as file:
                    file.write(content)
                return
            if is_continued and path.read_bytes() == content:
                return


def finished_episodes(
    folder: Path, belongs: Callable[[Episode], bool] = lambda _: True
) -> list[Episode]:
    """Return the complete episodes of a collection, which it can skip when it is resumed.

    This also changes the dataset. It moves the collection's interrupted and crashed episodes to the
    bin (the folder of deleted episodes), so that their seeds are recorded again.

    Args:
        belongs: Whether an episode is one of this collection's.
    """
    if not is_dataset(folder):
        return []
    recover_episodes(folder)
    episodes = list(filter(belongs, read_episodes(folder)))
    cut_short = [episode.id for episode in episodes if episode.header.outcome.is_cut_short]
    if cut_short:
        delete_episodes(folder, cut_short)
    return [episode for episode in episodes if episode.id not in cut_short]


@contextmanager
def _lock_key(folder: Path, request: str) -> Iterator[str]:
    """Yield a key for the request. If the same request is running elsewhere, it has another key."""
    digest = hashlib.sha256(request.encode()).hexdigest()[:16]
    for number in itertools.count():
        lock = FileLock(folder / f"{digest}-{number}.lock", blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield f"{digest}-{number}"
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
