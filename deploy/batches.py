"""Seeds of simulated tasks, in batches that any process can open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

from showharness.data.seeds import played_seeds
from showharness.deploy.policies import MODEL_BATCH
from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.rig import open_simulated
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import suite_tasks

MAX_CONDITIONS = 100


@dataclass(frozen=True)
class Batch:
    """Seeds of one task, on one rig and under one shift."""

    rig: str
    task: str
    """As it was typed, so that any process can open it."""
    shift: str
    seeds: tuple[int, ...]
    task_name: str = ""
    """As datasets and reports give it."""
    task_digest: str = ""

    @classmethod
    def checked(cls, rig: str, task: str, shift: str) -> Self:
        """With no seeds yet. It opens the rig, so a bad name is refused before any work is done."""
        with open_simulated(rig, task, shift) as opened:
            return cls(rig, task, opened.shift, (), opened.task_name, opened.task_digest)

    def open(self) -> SimulatedRig:
        return open_simulated(self.rig, self.task, self.shift)

    def split(self) -> list["Batch"]:
        starts = range(0, len(self.seeds), MODEL_BATCH)
        parts = (self.seeds[start : start + MODEL_BATCH] for start in starts)
        return [replace(self, seeds=seeds) for seeds in parts]

    def lacking_in(self, dataset: Path) -> "Batch":
        """Without the seeds that a dataset has, so that work which was cut short can go on."""
        had = played_seeds(dataset)
        return replace(self, seeds=tuple(seed for seed in self.seeds if seed not in had))


def dealt(
    rigs: Sequence[str], tasks: Sequence[str], shifts: Sequence[str], seeds: range
) -> list[Batch]:
    """The seeds, handed round the combinations of rig, task and shift.

    Each task of a suite gets the suite's whole share, moved up so that no seed is used twice.
    """
    kinds = list(product(rigs, tasks, shifts))
    parts = [
        (rig, member, shift, tuple(seed + number * len(seeds) for seed in seeds[i :: len(kinds)]))
        for i, (rig, task, shift) in enumerate(kinds)
        for number, member in enumerate(suite_tasks(rig, task))
    ]
    require_range("Rigs x tasks x shifts", len(parts), 1, MAX_CONDITIONS)
    batches = [replace(Batch.checked(*kind), seeds=own) for *kind, own in parts]
    digests = {batch.task_name: batch.task_digest for batch in batches}
    for batch in batches:
        if digests[batch.task_name] != batch.task_digest:
            raise ShowHarnessError(f"Two different tasks are named {batch.task_name}. Rename one.")
    return batches
