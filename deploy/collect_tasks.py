"""Collects scripted demonstrations of several tasks into one dataset, for `showharness collect`."""

import hashlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from showharness.data.episodes import JOURNAL_FOLDER, Episode
from showharness.data.schema import EpisodeOutcome
from showharness.data.seeds import SeedClaim, finished_episodes
from showharness.data.store import create_dataset, make_episode_id
from showharness.deploy.batches import SeedBatch, assign_seeds
from showharness.deploy.collect import Demonstrator, collect_batches
from showharness.deploy.workers import require_processes
from showharness.files import read_json, write_text_atomically
from showharness.progress import print_status


@dataclass(frozen=True)
class _CollectionStart:
    """Where a collection began. The dataset holds this in a file until the collection is done."""

    first_seed: int
    timestamp: float
    version: Literal[1] = 1


_START = TypeAdapter(_CollectionStart)


def collect_tasks(
    rig: str,
    tasks: Sequence[str],
    out: Path,
    *,
    episodes_per_task: int,
    shifts: Sequence[str],
    demonstrator: Demonstrator,
    first_seed: int | None,
    processes: int,
) -> list[EpisodeOutcome]:
    """Add the expert's episodes for each task to the dataset `out`, and return their outcomes.

    Every episode gets a seed of its own. If the same call was interrupted, it is completed.

    Args:
        tasks: Names of tasks or suites, or task files. Each task of a suite counts as one task.
        shifts: Changes to the scene's look. The episodes of a task use the shifts in turn.
        first_seed: The first episode's seed. None takes seeds that the dataset has not used.
    """
    batches: list[SeedBatch] = []
    for task in tasks:
        # These seeds count from 0. The real first seed is added below.
        offset = sum(len(batch.seeds) for batch in batches)
        batches += assign_seeds([rig], [task], shifts, range(offset, offset + episodes_per_task))
    require_processes(processes)
    with batches[0].open() as opened:  # Refuse bad arguments before a dataset is created.
        demonstrator.require_fit(opened)
    count = sum(len(batch.seeds) for batch in batches)
    with (
        _start_file(out, repr((batches, demonstrator, first_seed))) as file,
        closing(SeedClaim(out)) as claim,
    ):
        earlier = read_json(_START, file, "Delete it") if file.exists() else None
        first_seed = earlier.first_seed if earlier else first_seed
        first_seed = claim.take(count, first_seed or 0, exact=first_seed is not None).start
        batches = [_with_seeds(batch, (first_seed + n for n in batch.seeds)) for batch in batches]
        if earlier:
            done = _collected_before(out, batches, earlier.timestamp)
            print_status(f"Continuing an interrupted collection, which has {len(done)} of {count}.")
        else:
            done = {}
            start = _CollectionStart(first_seed, time.time())
            write_text_atomically(file, _START.dump_json(start).decode())
        batches = [_with_seeds(b, (seed for seed in b.seeds if seed not in done)) for b in batches]
        return [*done.values(), *collect_batches(batches, out, demonstrator, processes)]


@contextmanager
def _start_file(out: Path, request: str) -> Iterator[Path]:
    """Yield the file for a collection's start, and delete it if the block ends without error.

    The same request may be running in other terminals, so each one locks a file of its own.
    """
    create_dataset(out)
    digest = hashlib.sha256(request.encode()).hexdigest()[:16]
    for number in itertools.count():
        file = out / JOURNAL_FOLDER / f"collect-{digest}-{number}.json"
        lock = FileLock(file.with_suffix(".lock"), blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield file
        file.unlink()
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _collected_before(
    out: Path, batches: Sequence[SeedBatch], since: float
) -> dict[int | None, EpisodeOutcome]:
    """Return the outcomes, by seed, of the batches' episodes that were finished since a time."""
    wanted = {(batch.task_name, batch.shift, seed) for batch in batches for seed in batch.seeds}
    first_id = make_episode_id(since, "")

    def belongs(episode: Episode) -> bool:
        header = episode.header
        return episode.id >= first_id and (header.task_name, header.shift, header.seed) in wanted

    headers = (episode.header for episode in finished_episodes(out, belongs))
    return {header.seed: header.outcome for header in headers}


def _with_seeds(batch: SeedBatch, seeds: Iterable[int]) -> SeedBatch:
    return replace(batch, seeds=tuple(seeds))
