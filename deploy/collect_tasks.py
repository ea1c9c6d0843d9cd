"""Collects scripted demonstrations of several tasks into one dataset, for `showharness collect`."""

from collections.abc import Sequence
from pathlib import Path

from showharness.data.schema import Outcome
from showharness.deploy.batches import Batch, dealt
from showharness.deploy.collect import collect_claimed
from showharness.interpreters.interpreter import StepSize


def collect_tasks(
    rig: str,
    tasks: Sequence[str],
    out: Path,
    *,
    episodes_per_task: int,
    shifts: Sequence[str],
    noise: float,
    step_size: StepSize,
    subtasks: bool,
    first_seed: int | None,
    processes: int,
) -> list[Outcome]:
    """Add the expert's episodes for each task to the dataset `out`, and return their outcomes.

    Every episode gets a seed of its own.

    Args:
        tasks: Names of tasks or suites, or task files. Each task of a suite counts as one task.
        shifts: Changes to the scene's look. The episodes of a task use them in turn.
        noise: The fraction of steps that execute a random unit.
        subtasks: Whether to label each step with its subtask.
        first_seed: The first episode's seed. None takes seeds that the dataset has not used.
    """
    batches: list[Batch] = []
    for task in tasks:
        # These seeds count from 0. `collect_claimed` moves them up to the real first seed.
        offset = sum(len(batch.seeds) for batch in batches)
        batches += dealt([rig], [task], shifts, range(offset, offset + episodes_per_task))
    return collect_claimed(batches, out, noise, step_size, processes, subtasks, first_seed)
