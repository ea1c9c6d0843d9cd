"""Scripted demonstrations."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from showharness.data.schema import Outcome
from showharness.data.seeds import SeedClaim
from showharness.deploy.batches import Batch
from showharness.deploy.policies.scripted import Expert
from showharness.deploy.rollout import rollout, step_budget
from showharness.deploy.session import MAX_STEPS, Session
from showharness.deploy.workers import in_processes, require_processes
from showharness.errors import ShowHarnessError
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.progress import track
from showharness.types import Decision, Observation


@dataclass(frozen=True)
class _Labelling:
    """An expert that names its subtask at each step."""

    expert: Expert
    session: Session

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        self.session.subtask = self.expert.rig.subtask()
        return self.expert.decide([replace(seen, subtask="") for seen in batch])


def collect(
    rig: Rig, seeds: range, out: str | Path, noise: float = 0, step_size: StepSize | None = None
) -> list[Outcome]:
    """Add one episode of the task's expert to the dataset `out` for each seed."""
    return _demonstrate(rig, track(seeds, "Collecting"), Path(out), noise, step_size)


def collect_batches(
    batches: Sequence[Batch],
    out: Path,
    noise: float = 0,
    step_size: StepSize | None = None,
    processes: int | None = None,
    subtasks: bool = False,
) -> list[Outcome]:
    """As `collect`, on rigs that each process opens for itself."""
    parts = (part for batch in batches for part in batch.split())
    jobs = [partial(_collect_batch, part, out, noise, step_size, subtasks) for part in parts]
    return list(chain(*in_processes(jobs, processes, "Collecting")))


def collect_claimed(
    batches: Sequence[Batch],
    out: Path,
    noise: float,
    step_size: StepSize,
    processes: int,
    subtasks: bool,
    first_seed: int | None,
) -> list[Outcome]:
    """As `collect_batches`, with seeds from 0 moved up to `first_seed` or to the unused ones."""
    require_processes(processes)
    with batches[0].open() as rig:  # a mistake is refused before a dataset is created
        _expert(rig, noise, step_size, subtasks)
    count = sum(len(batch.seeds) for batch in batches)
    with closing(SeedClaim(out)) as claim:
        first = claim.take(count, first_seed or 0, exact=first_seed is not None).start
        moved = [replace(b, seeds=tuple(first + seed for seed in b.seeds)) for b in batches]
        return collect_batches(moved, out, noise, step_size, processes, subtasks)


def _collect_batch(
    batch: Batch, out: Path, noise: float, step_size: StepSize | None, subtasks: bool
) -> list[Outcome]:
    with batch.open() as rig:
        return _demonstrate(rig, batch.seeds, out, noise, step_size, subtasks)


def _demonstrate(
    rig: Rig,
    seeds: Iterable[int],
    out: Path,
    noise: float,
    step_size: StepSize | None,
    subtasks: bool = False,
) -> list[Outcome]:
    expert = _expert(rig, noise, step_size, subtasks)
    outcomes = []
    for seed in seeds:
        session = Session(rig, seed, expert.step_size, out)
        policy = _Labelling(expert, session) if subtasks else expert
        budget = round(step_budget(session) / (1 - noise) ** 2)
        outcomes += rollout([session], policy, min(budget, MAX_STEPS))
    return outcomes


def _expert(rig: Rig, noise: float, step_size: StepSize | None, subtasks: bool) -> Expert:
    rig.require_expert("Use `showharness record`.")
    if subtasks and not rig.subtask():
        raise ShowHarnessError(
            f"The expert of {rig.task_name} names no subtasks. Leave --subtasks out."
        )
    return Expert(rig, step_size or StepSize(), noise)
