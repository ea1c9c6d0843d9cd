"""`record` and `collect`."""

from dataclasses import dataclass
from pathlib import Path

from showharness.cli.common import UNSEEN_SEED, OnRig, report, seeds
from showharness.units import STEP_M


@dataclass(frozen=True, kw_only=True)
class _IntoDataset(OnRig):
    out: Path
    """The dataset's folder. Episodes are added to one that exists."""
    seed: int | None = None
    """The first episode's layout. By default, the one after the dataset's highest."""
    step_size: float = STEP_M
    """Metres to a move."""

    def first_seed(self) -> int:
        from showharness.data.episodes import next_seed

        return next_seed(self.out, below=UNSEEN_SEED) if self.seed is None else self.seed


@dataclass(frozen=True, kw_only=True)
class Record(_IntoDataset):
    """Record demonstrations from the keyboard, in the GUMI window."""

    def run(self) -> None:
        from showharness.gumi.window import record
        from showharness.interpreters.interpreter import StepSize
        from showharness.interpreters.rig import open_rig

        with open_rig(self.rig, self.task) as rig:
            total = record(rig, self.out, self.first_seed(), StepSize(self.step_size))
        print(f"{self.out} has {total} episode(s).")


@dataclass(frozen=True, kw_only=True)
class Collect(_IntoDataset):
    """Record scripted demonstrations in simulation."""

    episodes: int = 100
    """How many to add."""
    noise: float = 0.0
    """The share of steps that execute a random unit, so that the data shows how to recover."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.deploy.collect import collect
        from showharness.interpreters.interpreter import StepSize
        from showharness.interpreters.rig import open_rig

        layouts = seeds(self.first_seed(), self.episodes)
        with open_rig(self.rig, self.task) as rig:
            outcomes = collect(rig, layouts, self.out, self.noise, StepSize(self.step_size))
        successes = sum(outcome.success for outcome in outcomes)
        text = f"Added {len(outcomes)} scripted episode(s) to {self.out}; {successes} succeeded."
        report({"episodes": len(outcomes), "successes": successes}, text, self.json)
