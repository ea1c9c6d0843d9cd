"""Batches of seeds of simulated tasks, in a form that can be sent to a worker process.

A seed determines the layout of a scene. A shift is a change to the scene's look, such as lighting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

from showharness.data.collection import finished_episodes
from showharness.deploy.policies import MODEL_BATCH_SIZE
from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.rig import open_simulated
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import suite_tasks

MAX_CONDITIONS = 100
"""The most combinations of rig, task and shift in one command."""


@dataclass(frozen=True)
class SeedBatch:
    """Seeds of one task, on one rig and under one shift."""

    rig: str
    task: str
    """The task's name or file as the user typed it, so that any process can open it."""
    shift: str
    seeds: tuple[int, ...]
    task_name: str = ""
    """The task's name in datasets and reports."""
    task_digest: str = ""
    """A hash of the task's definition. It changes when the user edits the definition."""

    @classmethod
    def from_names(cls, rig: str, task: str, shift: str) -> Self:
        """Return a batch with no seeds. It opens the rig once, to refuse a bad name early."""
        with open_simulated(rig, task, shift) as opened:
            return cls(rig, task, opened.shift, (), opened.task_name, opened.task_digest)

    def open(self) -> SimulatedRig:
        """Open a new simulated rig with this batch's task and shift."""
        return open_simulated(self.rig, self.task, self.shift)

    def split(self) -> list[Self]:
        """Divide the batch into batches of at most `MODEL_BATCH_SIZE` seeds."""
        starts = range(0, len(self.seeds), MODEL_BATCH_SIZE)
        return [
            replace(self, seeds=self.seeds[start : start + MODEL_BATCH_SIZE]) for start in starts
        ]

    def without_done_seeds(self, dataset: Path) -> Self:
        """Return the batch without the seeds that a dataset has, to resume interrupted work."""
        done = {episode.header.seed for episode in finished_episodes(dataset)}
        return replace(self, seeds=tuple(seed for seed in self.seeds if seed not in done))


def assign_seeds(
    rigs: Sequence[str], tasks: Sequence[str], shifts: Sequence[str], seeds: range
) -> list[SeedBatch]:
    """Assign the seeds in turn to the combinations of rig, task and shift, with a batch for each.

    A name in `tasks` may be a suite of tasks. Each task of a suite gets as many seeds as the whole
    suite was assigned. Each task's seeds are offset by a multiple of `len(seeds)`, so that no seed
    is used twice.
    """
    combinations = list(product(rigs, tasks, shifts))
    conditions = []
    for index, (rig, suite, shift) in enumerate(combinations):
        suite_seeds = seeds[index :: len(combinations)]
        for task_index, task in enumerate(suite_tasks(rig, suite)):
            offset = task_index * len(seeds)
            conditions.append((rig, task, shift, tuple(seed + offset for seed in suite_seeds)))
    require_range("Rigs x tasks x shifts", len(conditions), 1, MAX_CONDITIONS)
    batches = [
        replace(SeedBatch.from_names(rig, task, shift), seeds=task_seeds)
        for rig, task, shift, task_seeds in conditions
    ]
    _require_distinct_names(batches)
    return batches


def _require_distinct_names(batches: Sequence[SeedBatch]) -> None:
    """Refuse two different tasks with one name, because a report could not tell them apart."""
    digests = {batch.task_name: batch.task_digest for batch in batches}
    for batch in batches:
        if digests[batch.task_name] != batch.task_digest:
            raise ShowHarnessError(f"Two different tasks are named {batch.task_name}. Rename one.")
