"""DAgger's loop: collect corrections, train on all the data so far, and repeat.

`dagger` explains the method. Each round trains an *adapter*, which is a set of fine-tuned weights
for a base model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from showharness.data.episodes import episode_file_names, read_episodes
from showharness.deploy.batches import SeedBatch, assign_seeds
from showharness.deploy.policies.python import is_python_policy, policy_name
from showharness.deploy.policy_spec import PolicySpec, model_cache_scope
from showharness.deploy.workers import require_processes, run_in_processes
from showharness.errors import ShowHarnessError, require_range
from showharness.improve.dagger import collect_corrections
from showharness.interpreters.rig import require_simulated
from showharness.progress import print_status
from showharness.train.inputs.selection import select_episodes
from showharness.train.settings import TrainSettings, unused_base_model_error
from showharness.vlm.manifest import locate_adapter

MAX_ROUNDS = 100
INHERITED_SETTINGS = (
    "batch_size",
    "learning_rate",
    "optimiser",
    "dropout",
    "validation",
    "augment",
    "hindsight",
    "mirror",
    "camera_dropout",
    "policy_steps",
)
"""The training settings that every round takes from the adapter that the run starts with."""


@dataclass(frozen=True)
class DaggerRounds:
    """Runs the rounds of DAgger. A run that was stopped resumes when it is started again."""

    rigs: Sequence[str]
    tasks: Sequence[str]
    shifts: Sequence[str]
    """The changes of the scene to collect under, such as other lighting."""
    out: Path
    """The folder for round N's episodes, `data-N`, and its adapter, `round-N`."""
    rounds: int
    max_steps: int
    """The number of optimiser steps in each round."""
    intervention_share: float
    """The fraction of each training batch that is taken from steps where the policy was wrong."""
    processes: int | None
    base_model: str | None = None
    """The folder or Hub id of the adapters' base model, if it has moved."""

    def __post_init__(self) -> None:
        require_range("--rounds", self.rounds, 1, MAX_ROUNDS)
        require_range("--max-steps", self.max_steps, 1, 10_000_000)
        require_range("--intervention-share", self.intervention_share, 0.01, 1)
        require_processes(self.processes)
        for rig in self.rigs:
            require_simulated(rig, "dagger", "Correct it yourself: `showharness record --policy`.")

    def run(self, policy: str, model: str | None, datasets: tuple[Path, ...], seeds: range) -> Path:
        """Run all rounds, and return the folder of the last adapter.

        Args:
            policy: The adapter to start from, or "python:MODULE:NAME" to act in the first round.
            model: With a Python policy, the first adapter's base model, or None for the default.
            datasets: The demonstrations, which every round trains on in addition to the
                corrections.
            seeds: The seeds of all rounds. They are divided equally between the rounds, in order.
        """
        from showharness.train.trainer import train  # imports torch, which is slow

        policy = policy_name(policy)
        adapter = None if is_python_policy(policy) else Path(policy).expanduser()
        settings = self._training_settings(adapter, model, datasets)
        episodes_per_round = len(seeds) // self.rounds
        for number in range(1, self.rounds + 1):
            acting_policy = str(adapter or policy)
            print_status(f"Round {number} of {self.rounds}: running {acting_policy}")
            corrections = self.out / f"data-{number}"
            new_adapter = self.out / f"round-{number}"
            round_seeds = seeds[(number - 1) * episodes_per_round : number * episodes_per_round]
            batches = assign_seeds(self.rigs, self.tasks, self.shifts, round_seeds)
            self._require_resumable(batches, corrections, new_adapter)
            spec = PolicySpec(acting_policy, base_model=self.base_model if adapter else None)
            self._collect(spec, batches, corrections)
            datasets += (corrections,)
            # If mistakes are rare, a fixed share of each batch would repeat them too often.
            share = self.intervention_share if _mistakes_are_common(corrections) else None
            train(
                TrainSettings(
                    datasets,
                    new_adapter,
                    from_adapter=adapter,
                    intervention_share=share,
                    **settings,
                )
            )
            adapter = new_adapter
        return new_adapter

    def _training_settings(
        self, adapter: Path | None, model: str | None, datasets: tuple[Path, ...]
    ) -> dict[str, Any]:
        """Return the training settings that all rounds share.

        It also selects the training data once, so that unsuitable data is refused at the start.
        """
        settings: dict[str, Any] = {
            "max_steps": self.max_steps,
            "resume": True,
            "base_model": self.base_model,
        }
        if adapter is None:
            if self.base_model and not (self.out / "round-1").exists():
                raise unused_base_model_error()
            select_episodes(TrainSettings(datasets, self.out), None)
            return settings | {"model": model}
        if model:
            raise ShowHarnessError(
                "An adapter keeps its own base model. Leave --model out. If that model has moved, "
                "give --base-model."
            )
        _, manifest = locate_adapter(adapter)
        if manifest.merged:
            raise ShowHarnessError(
                f"{adapter} is a merged export. Give the adapter that it was made from."
            )
        select_episodes(
            TrainSettings(datasets, self.out, cameras=manifest.prompt.cameras), manifest
        )
        inherited = {
            name: value for name, value in manifest.settings.items() if name in INHERITED_SETTINGS
        }
        return inherited | settings

    def _require_resumable(self, batches: Sequence[SeedBatch], data: Path, adapter: Path) -> None:
        """Raise an error if an earlier run left episodes in `data` that do not fit this round.

        Every stored episode must be one that this round requests. If training has begun, every
        requested episode must also be stored already.
        """
        episodes = read_episodes(data) if episode_file_names(data) else []
        headers = [episode.header for episode in episodes]
        training_has_begun = adapter.exists()
        if training_has_begun and any(header.outcome.is_cut_short for header in headers):
            raise ShowHarnessError(
                f"{adapter} was trained on episodes that were cut short. Remove it and the later "
                "rounds, and run again."
            )
        stored = {(header.task_name, header.shift, header.seed) for header in headers}
        requested: set[tuple[str, str, int]] = set()
        for batch in batches:
            requested |= {(batch.task_name, batch.shift, seed) for seed in batch.seeds}
        if not stored <= requested or (training_has_begun and stored != requested):
            raise ShowHarnessError(
                f"{self.out} began with other tasks, shifts or seeds. Resume it with the flags "
                "that it started with, or choose another --out."
            )

    def _collect(self, spec: PolicySpec, batches: Sequence[SeedBatch], data: Path) -> None:
        """Add to the dataset `data` each of the batches' episodes that it does not have yet."""
        for batch in batches:
            with batch.open() as rig:
                rig.require_expert("Correct the policy yourself: `showharness record --policy`.")
        jobs = []
        for batch in batches:
            for part in batch.without_done_seeds(data).split():
                jobs.append(partial(collect_corrections, spec, part, data))
        with model_cache_scope():
            list(run_in_processes(jobs, self.processes, "Collecting"))


def _mistakes_are_common(data: Path) -> bool:
    """Print how often the expert disagreed, and return whether that happened in most episodes."""
    total_steps = 0
    mistake_counts = []  # one count for each episode
    for episode in read_episodes(data):
        steps = episode.steps(pictures=False)
        total_steps += len(steps)
        mistake_counts.append(sum(step.source == "intervention" for step in steps))
    print_status(f"The expert disagreed at {sum(mistake_counts):,} of {total_steps:,} steps.")
    episodes_with_mistakes = sum(count > 0 for count in mistake_counts)
    return episodes_with_mistakes > len(mistake_counts) / 2
