"""Collects scripted demonstrations of several tasks into one dataset, for `showharness collect`."""

from collections.abc import Sequence
from pathlib import Path

from showharness.data.schema import EpisodeOutcome
from showharness.deploy.batches import SeedBatch, assign_seeds
from showharness.deploy.collect import Demonstrator, reserve_seeds_and_collect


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

    Every episode gets a seed of its own.

    Args:
        tasks: Names of tasks or suites, or task files. Each task of a suite counts as one task.
        shifts: Changes to the scene's look. The episodes of a task use the shifts in turn.
        first_seed: The first episode's seed. None takes seeds that the dataset has not used.
    """
    batches: list[SeedBatch] = []
    for task in tasks:
        # These seeds count from 0. `reserve_seeds_and_collect` adds the real first seed.
        offset = sum(len(batch.seeds) for batch in batches)
        batches += assign_seeds([rig], [task], shifts, range(offset, offset + episodes_per_task))
    return reserve_seeds_and_collect(batches, out, demonstrator, processes, first_seed)
