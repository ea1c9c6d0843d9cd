"""`dagger`: a policy drives, the expert labels what it reaches, and training goes on."""

from dataclasses import dataclass
from pathlib import Path

from showharness.cli.common import report, seeds
from showharness.errors import require_range
from showharness.types import UNSEEN_SEED


@dataclass(frozen=True, kw_only=True)
class Dagger:
    """Improve an adapter on its own mistakes, in simulation. Run again, it resumes."""

    rig: tuple[str, ...]
    """One simulated rig or several. Rigs, tasks and shifts take turns."""
    task: tuple[str, ...]
    """One or several, such as pick-place."""
    policy: str
    """The adapter to start from, by folder or Hub id. Or python:MODULE:NAME, for round 1."""
    data: tuple[Path, ...]
    """The demonstrations, which every round goes on learning from."""
    out: Path
    """A folder for each round's episodes, data-N, and its adapter, round-N."""
    shift: tuple[str, ...] = ("none",)
    """As for `collect`."""
    rounds: int = 2
    episodes: int = 80
    """In each round, and for each task of a suite."""
    model: str | None = None
    """With a Python policy, the model to fit the first adapter on. By default, as for `train`."""
    max_steps: int = 300
    """Optimiser steps in each round."""
    intervention_share: float = 0.15
    """The share of each batch that is steps at which the policy was wrong."""
    seed: int = UNSEEN_SEED // 2
    """The first episode's layout."""
    processes: int | None = None
    """By default one a core, and at most 4."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        self._check()
        from showharness.deploy.policies.python import policy_name
        from showharness.improve.dagger_rounds import DaggerRounds

        layouts = seeds(self.seed, self.rounds * self.episodes)
        rounds = [layouts[i : i + self.episodes] for i in range(0, len(layouts), self.episodes)]
        training = self.max_steps, self.intervention_share
        loop = DaggerRounds(self.rig, self.task, self.shift, self.out, *training, self.processes)
        adapter = loop.run(policy_name(self.policy), self.model, self.data, rounds)
        report({"adapter": str(adapter)}, f"The adapter is in {adapter}", self.json)

    def _check(self) -> None:
        from showharness.deploy.workers import require_processes
        from showharness.interpreters.rig import require_simulated

        require_range("--rounds", self.rounds, 1, 100)
        require_range("--max-steps", self.max_steps, 1, 10_000_000)
        require_range("--intervention-share", self.intervention_share, 0.01, 1)
        require_processes(self.processes)
        seeds(self.seed, self.episodes)
        for rig in self.rig:
            require_simulated(rig, "dagger", "Correct it yourself: `showharness record --policy`.")
