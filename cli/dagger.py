"""`dagger`: a policy drives, the expert labels what it reaches, and training goes on."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from showharness.cli.common import UNSEEN_SEED, report, seeds
from showharness.errors import ShowHarnessError, require_range
from showharness.progress import say
from showharness.train.settings import TrainSettings

KEPT = "batch_size learning_rate optimiser dropout validation augment camera_dropout policy_steps"
"""Of the flags that the adapter was trained with."""


@dataclass(frozen=True, kw_only=True)
class Dagger:
    """Improve an adapter on its own mistakes, in simulation. Run again, it resumes."""

    rig: tuple[str, ...]
    """One simulated rig or several. Rigs, tasks and shifts take turns."""
    task: tuple[str, ...]
    """One or several, such as pick-place."""
    policy: Path
    """The adapter to start from: its folder or Hub id."""
    data: tuple[Path, ...]
    """The demonstrations, which every round goes on learning from."""
    out: Path
    """A folder for each round's episodes, data-N, and its adapter, round-N."""
    shift: tuple[str, ...] = ("none",)
    """As for `collect`."""
    rounds: int = 2
    episodes: int = 80
    """In each round."""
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
        from showharness.train.trainer import train

        flags, adapter, datasets = self._checked_flags(), self.policy, self.data
        layouts = seeds(self.seed, self.rounds * self.episodes)
        for number in range(1, self.rounds + 1):
            say(f"Round {number} of {self.rounds}: {adapter} drives")
            datasets += (self.out / f"data-{number}",)
            own, layouts = layouts[: self.episodes], layouts[self.episodes :]
            out = self.out / f"round-{number}"
            self._require_same(own, datasets[-1], out)
            share = self.intervention_share if self._coach(adapter, own, datasets[-1]) else None
            train(
                TrainSettings(
                    datasets, out, from_adapter=adapter, intervention_share=share, **flags
                )
            )
            adapter = out
        report({"adapter": str(adapter)}, f"The adapter is in {adapter}", self.json)

    def _checked_flags(self) -> dict[str, Any]:
        """What can fail does so before the long work."""
        from showharness.deploy.batches import require_processes
        from showharness.interpreters.rig import require_simulated
        from showharness.train.selection import select
        from showharness.vlm.manifest import locate_adapter

        require_range("--rounds", self.rounds, 1, 100)
        require_range("--max-steps", self.max_steps, 1, 10_000_000)
        require_range("--intervention-share", self.intervention_share, 0.01, 1)
        require_processes(self.processes)
        seeds(self.seed, self.episodes)
        for rig in self.rig:
            require_simulated(rig, "dagger", "Correct it yourself: `showharness record --policy`.")
        manifest = locate_adapter(self.policy)[1]
        if manifest.merged:
            raise ShowHarnessError(f"{self.policy} is an export. Give the adapter it was made of.")
        select(TrainSettings(self.data, self.out, cameras=manifest.prompt.cameras), manifest)
        kept = {name: value for name, value in manifest.settings.items() if name in KEPT.split()}
        return kept | {"max_steps": self.max_steps, "resume": True}

    def _require_same(self, layouts: range, data: Path, adapter: Path) -> None:
        """The episodes that a round has must be among those asked for, and all once it trains."""
        from showharness.data.episodes import episode_names, read_episodes
        from showharness.deploy.batches import dealt

        headers = [e.header for e in read_episodes(data)] if episode_names(data) else []
        had = {(header.task_name, header.shift, header.seed) for header in headers}
        batches = dealt(self.rig, self.task, self.shift, layouts)
        asked = {(batch.task, batch.shift, seed) for batch in batches for seed in batch.seeds}
        if had - asked or (adapter.exists() and had != asked):
            raise ShowHarnessError(
                f"{self.out} began with other tasks, shifts or seeds. Resume it with the flags "
                "that it started with, or choose another --out."
            )

    def _coach(self, adapter: Path, layouts: range, data: Path) -> bool:
        """Returns whether most episodes hold a mistake. Fewer would be repeated too often."""
        from showharness.data.episodes import read_episodes
        from showharness.deploy.batches import Driver, dealt, in_processes, models_kept
        from showharness.deploy.coaching import coach

        batches = (
            b.lacking_in(data).split() for b in dealt(self.rig, self.task, self.shift, layouts)
        )
        jobs = [partial(coach, Driver(str(adapter)), batch, data) for batch in chain(*batches)]
        with models_kept():
            list(in_processes(jobs, self.processes, "Driving"))
        steps = [episode.steps(pictures=False) for episode in read_episodes(data)]
        wrong = [sum(step.source == "intervention" for step in own) for own in steps]
        say(f"The expert disagreed at {sum(wrong):,} of {sum(map(len, steps)):,} steps.")
        return 2 * sum(map(bool, wrong)) > len(wrong)
