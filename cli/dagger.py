"""The `dagger` command: a policy acts, the expert labels its states, and training continues."""

from dataclasses import dataclass
from pathlib import Path

from showharness.cli.common import print_report, seed_range
from showharness.train.threads import sleep_while_waiting
from showharness.types import FIRST_EVAL_SEED


@dataclass(frozen=True, kw_only=True)
class DaggerCommand:
    """Improve an adapter on its own mistakes, in simulation. Run the command again to resume."""

    rig: tuple[str, ...]
    """One or more simulated rigs. The episodes are divided among all combinations of --rig, --task
    and --shift."""
    task: tuple[str, ...]
    """One or more tasks that have a scripted expert, such as pick-place."""
    policy: str
    """The folder or Hub id of the LoRA adapter to start from. If you give python:MODULE:NAME
    instead, that Python policy acts in round 1, and a new adapter is trained."""
    data: tuple[Path, ...]
    """The datasets of demonstrations. Every round trains on these datasets and on the expert's
    corrections."""
    out: Path
    """The folder to write to. Round N saves its episodes in the subfolder data-N, and its adapter
    in the subfolder round-N."""
    shift: tuple[str, ...] = ("none",)
    """Changes to how the scene looks while episodes are collected. Each is none, background,
    lighting, viewpoint, distractors, or several of them joined by +."""
    rounds: int = 2
    """The number of times to collect corrections and then train."""
    episodes: int = 80
    """The number of episodes to collect in each round. With a suite of tasks, such as mt10, this is
    the number for each task."""
    model: str | None = None
    """If --policy is python:MODULE:NAME, the Hub id or folder of the base model for the first
    adapter. By default, the model that `showharness train` uses."""
    base_model: str | None = None
    """The folder or Hub id of the adapter's base model, if it has moved. It must be the same model.
    By default, the model is loaded from where it was in training."""
    max_steps: int = 300
    """The number of optimiser steps in each round."""
    intervention_share: float = 0.15
    """The fraction of each training batch, from 0.01 to 1, that is drawn from the steps at which
    the policy was wrong."""
    seed: int = FIRST_EVAL_SEED // 2
    """The random seed that places the objects in the first episode. Each later episode uses the
    next number."""
    processes: int | None = None
    """The number of simulator processes. By default one for each CPU core, and at most 4."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        sleep_while_waiting()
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
            base_model=self.base_model,
        )
        # One round is checked first, so that an error quotes the number that was typed.
        seed_range(self.seed, self.episodes)
        all_seeds = seed_range(self.seed, self.rounds * self.episodes)
        adapter = loop.run(self.policy, self.model, self.data, all_seeds)
        print_report({"adapter": str(adapter)}, f"The adapter is in {adapter}", self.json)
