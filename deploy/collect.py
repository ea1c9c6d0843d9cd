"""Records demonstrations of a simulated task's scripted expert.

The expert is a hand-written policy that reads the simulator's state. A unit is one discrete action
of one arm, such as `MV_UP`.
"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from showharness.data.schema import EpisodeOutcome
from showharness.data.seeds import SeedClaim
from showharness.deploy.batches import SeedBatch
from showharness.deploy.policies.scripted import ExpertPolicy
from showharness.deploy.rollout import rollout, step_budget
from showharness.deploy.session import MAX_STEPS, Session
from showharness.deploy.workers import require_processes, run_in_processes
from showharness.errors import ShowHarnessError
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.progress import track_progress
from showharness.types import Decision, Observation


def collect(
    rig: Rig, seeds: range, out: str | Path, noise: float = 0, step_size: StepSize | None = None
) -> list[EpisodeOutcome]:
    """Add one episode of the task's expert to the dataset `out` for each seed.

    Args:
        noise: The fraction of steps, up to 0.5, that execute a random unit. The label is still the
            expert's unit, so the data shows how to recover.
    """
    return _demonstrate(rig, track_progress(seeds, "Collecting"), Path(out), noise, step_size)


def collect_batches(
    batches: Sequence[SeedBatch],
    out: Path,
    noise: float = 0,
    step_size: StepSize | None = None,
    processes: int | None = None,
    subtasks: bool = False,
) -> list[EpisodeOutcome]:
    """Do what `collect` does in several processes, each of which opens its own rigs.

    Args:
        subtasks: Also record the subtask that the expert is working on at each step.
    """
    jobs = [
        partial(_collect_batch, part, out, noise, step_size, subtasks)
        for batch in batches
        for part in batch.split()
    ]
    return list(chain.from_iterable(run_in_processes(jobs, processes, "Collecting")))


def reserve_seeds_and_collect(
    batches: Sequence[SeedBatch],
    out: Path,
    noise: float,
    step_size: StepSize,
    processes: int,
    subtasks: bool,
    first_seed: int | None,
) -> list[EpisodeOutcome]:
    """Reserve a range of seeds in the dataset `out`, and run `collect_batches` on them.

    Args:
        batches: Their seeds count from 0, and are offsets into the reserved range.
        first_seed: The start of the range. By default it is the dataset's next unused seed.
    """
    require_processes(processes)
    with batches[0].open() as rig:  # Refuse bad arguments before a dataset is created.
        _make_expert(rig, noise, step_size, subtasks)
    count = sum(len(batch.seeds) for batch in batches)
    with closing(SeedClaim(out)) as claim:
        start = claim.take(count, first_seed or 0, exact=first_seed is not None).start
        offset_batches = [_offset_seeds(batch, start) for batch in batches]
        return collect_batches(offset_batches, out, noise, step_size, processes, subtasks)


@dataclass(frozen=True)
class _SubtaskLabeller:
    """Runs an expert. Each `decide` also sets the subtask that the session records."""

    expert: ExpertPolicy
    session: Session

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        self.session.subtask = self.expert.rig.subtask()
        # Given a subtask, the expert would do only that subtask, instead of the whole task.
        return self.expert.decide([replace(observation, subtask="") for observation in batch])


def _offset_seeds(batch: SeedBatch, offset: int) -> SeedBatch:
    return replace(batch, seeds=tuple(offset + seed for seed in batch.seeds))


def _collect_batch(
    batch: SeedBatch, out: Path, noise: float, step_size: StepSize | None, subtasks: bool
) -> list[EpisodeOutcome]:
    with batch.open() as rig:
        return _demonstrate(rig, batch.seeds, out, noise, step_size, subtasks)


def _demonstrate(
    rig: Rig,
    seeds: Iterable[int],
    out: Path,
    noise: float,
    step_size: StepSize | None,
    subtasks: bool = False,
) -> list[EpisodeOutcome]:
    expert = _make_expert(rig, noise, step_size, subtasks)
    outcomes = []
    for seed in seeds:
        session = Session(rig, seed, expert.step_size, out)
        policy = _SubtaskLabeller(expert, session) if subtasks else expert
        # The factor is squared because a random step makes no progress, and another must undo it.
        budget = round(step_budget(session) / (1 - noise) ** 2)
        outcomes += rollout([session], policy, min(budget, MAX_STEPS))
    return outcomes


def _make_expert(
    rig: Rig, noise: float, step_size: StepSize | None, subtasks: bool
) -> ExpertPolicy:
    rig.require_expert("Use `showharness record`.")
    if subtasks and not rig.subtask():
        raise ShowHarnessError(
            f"The expert of {rig.task_name} names no subtasks. Remove --subtasks."
        )
    return ExpertPolicy(rig, step_size or StepSize(), noise)
