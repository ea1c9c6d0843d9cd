"""Records demonstrations of a simulated task's scripted expert.

The expert is a hand-written policy that reads the simulator's state. A unit is one discrete action
of one arm, such as `MV_UP`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from showharness.data.schema import EpisodeOutcome
from showharness.deploy.batches import SeedBatch
from showharness.deploy.policies.keyboard_style import KeyboardDemonstrator, require_snapshot
from showharness.deploy.policies.scripted import MAX_NOISE, ExpertPolicy
from showharness.deploy.rollout import rollout, step_budget
from showharness.deploy.session import MAX_STEPS, Session
from showharness.deploy.workers import run_in_processes
from showharness.errors import ShowHarnessError, require_range, unknown_name_error
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.progress import track_progress
from showharness.types import Decision, Observation, Policy

DemonstrationStyle = Literal["expert", "keyboard"]


@dataclass(frozen=True)
class Demonstrator:
    """How scripted demonstrations are made."""

    style: DemonstrationStyle = "expert"
    """`keyboard` adds the faults of a person at the keyboard, and labels what was executed."""
    noise: float = 0
    """The fraction of the expert's steps that execute a random unit."""
    step_size: StepSize = StepSize()  # noqa: RUF009 - it is frozen
    subtasks: bool = False
    """Whether each step also records the subtask that the expert is working on."""

    def __post_init__(self) -> None:
        if self.style not in get_args(DemonstrationStyle):
            raise unknown_name_error("style", self.style, get_args(DemonstrationStyle))
        require_range("--noise", self.noise, 0, MAX_NOISE)
        if self.style == "keyboard" and self.noise:
            raise ShowHarnessError("--style keyboard makes its own mistakes. Leave out --noise.")

    def require_fit(self, rig: Rig) -> None:
        """Refuse a rig on which these demonstrations cannot be made."""
        rig.require_expert("Use `showharness record`.")
        if self.subtasks and not rig.subtask():
            raise ShowHarnessError(
                f"The expert of {rig.task_name} names no subtasks. Remove --subtasks."
            )
        if self.style == "keyboard":
            require_snapshot(rig)

    def record(self, rig: Rig, seeds: Iterable[int], out: Path) -> list[EpisodeOutcome]:
        """Add one episode to the dataset `out` for each seed."""
        self.require_fit(rig)
        outcomes = []
        for seed in seeds:
            session = Session(rig, seed, self.step_size, out)
            # The factor is squared: a random step makes no progress, and another must undo it.
            budget = round(step_budget(session) / (1 - self.noise) ** 2)
            outcomes += rollout([session], self._policy(session), min(budget, MAX_STEPS))
        return outcomes

    def _policy(self, session: Session) -> Policy:
        policy: Policy
        if self.style == "keyboard":
            policy = KeyboardDemonstrator(session.rig, self.step_size, session.seed)
        else:
            policy = ExpertPolicy(session.rig, self.step_size, self.noise)
        return _SubtaskLabeller(policy, session) if self.subtasks else policy


def collect(
    rig: Rig, seeds: range, out: str | Path, noise: float = 0, step_size: StepSize | None = None
) -> list[EpisodeOutcome]:
    """Add one episode of the task's expert to the dataset `out` for each seed.

    Args:
        noise: The fraction of steps, up to 0.5, that execute a random unit. The label is still the
            expert's unit, so the data shows how to recover.
    """
    demonstrator = Demonstrator(noise=noise, step_size=step_size or StepSize())
    return demonstrator.record(rig, track_progress(seeds, "Collecting"), Path(out))


def collect_batches(
    batches: Sequence[SeedBatch],
    out: Path,
    demonstrator: Demonstrator,
    processes: int | None = None,
) -> list[EpisodeOutcome]:
    """Do what `collect` does in several processes, each of which opens its own rigs."""
    jobs = [
        partial(_collect_batch, part, out, demonstrator)
        for batch in batches
        for part in batch.split()
    ]
    return list(chain.from_iterable(run_in_processes(jobs, processes, "Collecting")))


@dataclass(frozen=True)
class _SubtaskLabeller:
    """Runs a scripted policy. Each `decide` also sets the subtask that the session records."""

    policy: Policy
    session: Session

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        self.session.subtask = self.session.rig.subtask()
        # Given a subtask, the expert would do only that subtask, instead of the whole task.
        return self.policy.decide([replace(observation, subtask="") for observation in batch])


def _collect_batch(batch: SeedBatch, out: Path, demonstrator: Demonstrator) -> list[EpisodeOutcome]:
    with batch.open() as rig:
        return demonstrator.record(rig, batch.seeds, out)
