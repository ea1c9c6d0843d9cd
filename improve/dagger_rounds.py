"""DAgger's loop: collect corrections, train on all the data so far, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from showharness.data.episodes import episode_names, read_episodes
from showharness.deploy.batches import Batch, dealt
from showharness.deploy.drivers import Driver, models_kept
from showharness.deploy.policies.python import is_python
from showharness.deploy.workers import in_processes
from showharness.errors import ShowHarnessError
from showharness.improve.dagger import coach
from showharness.progress import say
from showharness.train.selection import select
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import locate_adapter

KEPT = "batch_size learning_rate optimiser dropout validation augment camera_dropout policy_steps"
"""Of the flags that the adapter was trained with."""


@dataclass(frozen=True)
class DaggerRounds:
    rigs: Sequence[str]
    tasks: Sequence[str]
    shifts: Sequence[str]
    out: Path
    max_steps: int
    """Optimiser steps in each round."""
    intervention_share: float
    processes: int | None

    def run(
        self, policy: str, model: str | None, datasets: tuple[Path, ...], rounds: Sequence[range]
    ) -> Path:
        """Run a round on each range of seeds, and return the last adapter's folder.

        After a Python policy has driven, a new adapter is fitted on `model`.
        """
        adapter = None if is_python(policy) else Path(policy).expanduser()
        flags = self._training_flags(adapter, model, datasets)
        for number, seeds in enumerate(rounds, 1):
            say(f"Round {number} of {len(rounds)}: {adapter or policy} drives")
            data, out = self.out / f"data-{number}", self.out / f"round-{number}"
            batches = dealt(self.rigs, self.tasks, self.shifts, seeds)
            self._require_same(batches, data, out)
            often_wrong = self._collect(str(adapter or policy), batches, data)
            datasets += (data,)
            share = self.intervention_share if often_wrong else None
            train(
                TrainSettings(
                    datasets, out, from_adapter=adapter, intervention_share=share, **flags
                )
            )
            adapter = out
        return out

    def _training_flags(
        self, adapter: Path | None, model: str | None, datasets: tuple[Path, ...]
    ) -> dict[str, Any]:
        """What can fail does so before the long work."""
        flags: dict[str, Any] = {"max_steps": self.max_steps, "resume": True}
        if adapter is None:
            select(TrainSettings(datasets, self.out), None)
            return flags | {"model": model or TrainSettings.model}
        if model:
            raise ShowHarnessError("An adapter keeps its own model. Leave --model out.")
        manifest = locate_adapter(adapter)[1]
        if manifest.merged:
            raise ShowHarnessError(f"{adapter} is an export. Give the adapter it was made of.")
        select(TrainSettings(datasets, self.out, cameras=manifest.prompt.cameras), manifest)
        return {
            name: value for name, value in manifest.settings.items() if name in KEPT.split()
        } | flags

    def _require_same(self, batches: Sequence[Batch], data: Path, adapter: Path) -> None:
        """The episodes that a round has must be among those asked for, and all once it trains."""
        headers = [e.header for e in read_episodes(data)] if episode_names(data) else []
        if adapter.exists() and any(header.outcome.is_cut_short for header in headers):
            raise ShowHarnessError(
                f"{adapter} learnt from episodes that were cut short. Remove it and the later "
                "rounds, and run again."
            )
        had = {(header.task_name, header.shift, header.seed) for header in headers}
        asked = {(batch.task_name, batch.shift, seed) for batch in batches for seed in batch.seeds}
        if had - asked or (adapter.exists() and had != asked):
            raise ShowHarnessError(
                f"{self.out} began with other tasks, shifts or seeds. Resume it with the flags "
                "that it started with, or choose another --out."
            )

    def _collect(self, policy: str, batches: Sequence[Batch], data: Path) -> bool:
        """Returns whether most episodes hold a mistake. Fewer would be repeated too often."""
        for batch in batches:
            with batch.open() as rig:
                rig.require_expert("Correct the policy yourself: `showharness record --policy`.")
        parts = (part for batch in batches for part in batch.lacking_in(data).split())
        jobs = [partial(coach, Driver(policy), part, data) for part in parts]
        with models_kept():
            list(in_processes(jobs, self.processes, "Driving"))
        steps = [episode.steps(pictures=False) for episode in read_episodes(data)]
        wrong = [sum(step.source == "intervention" for step in own) for own in steps]
        say(f"The expert disagreed at {sum(wrong):,} of {sum(map(len, steps)):,} steps.")
        return 2 * sum(map(bool, wrong)) > len(wrong)
