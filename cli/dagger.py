"""The `dagger` command: a policy acts, the expert labels its states, and training continues."""

from dataclasses import dataclass
from pathlib import Path

from showharness.cli.common import print_report, seed_range
from showharness.types import FIRST_EVAL_SEED


@dataclass(frozen=True, kw_only=True)
class DaggerCommand:
    """Improve an adapter on its own mistakes, in simulation. Run the command again to resume."""

    rig: tuple[str, ...]
    """One or more simulated rigs. The episodes are shared out among all combinations of rig, task
    and shift."""
    task: tuple[str, ...]
    """One or more tasks that have a scripted expert, such as pick-place."""
    policy: str
    """The adapter to start from, as a folder or a Hub id. With python:MODULE:NAME, that policy acts
    in round 1, and a new adapter is trained."""
    data: tuple[Path, ...]
    """The datasets of demonstrations. Every round trains on them, beside the corrections."""
    out: Path
    """The folder for round N's episodes, data-N, and its adapter, round-N."""
    shift: tuple[str, ...] = ("none",)
    """The changes of the scene to collect under: none, background, lighting, viewpoint,
    distractors, or several of them joined by +."""
    rounds: int = 2
    """The number of times to collect corrections and then train."""
    episodes: int = 80
    """The number of episodes to collect in each round. A suite gets this many for each task."""
    model: str | None = None
    """With a Python policy, the base model of the first adapter. By default, the model that
    `showharness train` uses."""
    max_steps: int = 300
    """The number of optimiser steps in each round."""
    intervention_share: float = 0.15
    """The share of each training batch, from 0.01 to 1, that is steps at which the policy was
    wrong."""
    seed: int = FIRST_EVAL_SEED // 2
    """The seed of the first episode's layout. Later episodes count up from it."""
    processes: int | None = None
    """The number of processes that simulate. By default one for each core, and at most 4."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.improve.dagger_rounds import DaggerRounds

        loop = DaggerRounds(
            rigs=self.rig,
            tasks=self.task,
            shifts=self.shift,
            out=self.out,
            rounds=self.rounds,
            max_steps=self.max_steps,
            intervention_share=self.intervention_share,
            processes=self.processes,
        )
        # One round is checked first, so that an error quotes the number that was typed.
        seed_range(self.seed, self.episodes)
        all_seeds = seed_range(self.seed, self.rounds * self.episodes)
        adapter = loop.run(self.policy, self.model, self.data, all_seeds)
        print_report({"adapter": str(adapter)}, f"The adapter is in {adapter}", self.json)
