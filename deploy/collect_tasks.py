"""Collects scripted demonstrations of several tasks into one dataset, for `showharness collect`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from showharness.data.collection import finished_episodes, save_run_file, start_collection
from showharness.data.episodes import Episode
from showharness.data.schema import EpisodeOutcome
from showharness.data.store import prepare_dataset
from showharness.deploy.batches import SeedBatch, assign_seeds
from showharness.deploy.collect import Demonstrator, collect_batches
from showharness.deploy.workers import require_processes
from showharness.progress import print_status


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
    run_file: Callable[[int], str],
) -> list[EpisodeOutcome]:
    """Add the expert's episodes for each task to the dataset `out`, and return their outcomes.

    Every episode gets a seed of its own. If the same call was interrupted, it is completed.

    Args:
        tasks: Names of tasks or suites, or task files. Each task of a suite counts as one task.
        shifts: Changes to the scene's look. The episodes of a task use the shifts in turn.
        first_seed: The first episode's seed. None takes seeds that the dataset has not used.
        run_file: Gives the text of the file that repeats the collection, from its real first seed.
    """
    batches: list[SeedBatch] = []
    for task in tasks:
        # These seeds count from 0. The real first seed is added below.
        offset = sum(len(batch.seeds) for batch in batches)
        batches += assign_seeds([rig], [task], shifts, range(offset, offset + episodes_per_task))
    require_processes(processes)
    with batches[0].open() as opened:  # Refuse bad arguments before a dataset is created.
        demonstrator.require_fit(opened)
        prepare_dataset(out, opened.setup)
    count = sum(len(batch.seeds) for batch in batches)
    request = repr((batches, demonstrator, first_seed))
    with start_collection(out, request, count, first_seed) as collection:
        start = collection.first_seed
        save_run_file(out, run_file(start), collection.is_continued)
        batches = [_with_seeds(batch, (start + n for n in batch.seeds)) for batch in batches]
        done = {}
        if collection.is_continued:
            done = _collected_before(out, batches, collection.first_id)
            print_status(
                f"Continuing an interrupted collection. The total will include its {len(done)} "
                "finished episode(s)."
            )
        batches = [_with_seeds(b, (seed for seed in b.seeds if seed not in done)) for b in batches]
        return [*done.values(), *collect_batches(batches, out, demonstrator, processes)]


def _collected_before(
    out: Path, batches: Sequence[SeedBatch], first_id: str
) -> dict[int | None, EpisodeOutcome]:
    """Return the outcomes, by seed, of the batches' episodes that are finished."""
    wanted = {(batch.task_name, batch.shift, seed) for batch in batches for seed in batch.seeds}

    def belongs(episode: Episode) -> bool:
        header = episode.header
        return episode.id >= first_id and (header.task_name, header.shift, header.seed) in wanted

    headers = (episode.header for episode in finished_episodes(out, belongs))
    return {header.seed: header.outcome for header in headers}


def _with_seeds(batch: SeedBatch, seeds: Iterable[int]) -> SeedBatch:
    return replace(batch, seeds=tuple(seeds))
