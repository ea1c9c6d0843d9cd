"""The stages that the training benchmarks share: collect, train, run DAgger and evaluate."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from showharness.cli.dagger import DaggerCommand
from showharness.data.collection import finished_episodes
from showharness.deploy.batches import assign_seeds
from showharness.deploy.collect import DemonstrationStyle, Demonstrator, collect_batches
from showharness.deploy.evaluation import EvaluationReport
from showharness.deploy.evaluation.report import SuccessSummary
from showharness.deploy.evaluation.simulated import evaluate_simulated
from showharness.deploy.policy_spec import PolicySpec
from showharness.improve.twins import add_twins
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
FRANKA = "sim-franka"
PIPER = "sim-piper"
SEED_SPACING = 10_000
"""The gap between the first seeds of two rig and task pairs, so that each has its own layouts."""
DEVELOPMENT_SEED = 90_000
"""The first seed for trying out changes. It keeps the evaluation seeds unseen."""
FIRST_RELEASE_RECIPE: dict[str, Any] = {
    "batch_size": 64,
    "learning_rate": 2e-3,
    "language_layers": 4,
    "augment": 0,
    "hindsight": "off",
    "mirror": "off",
    "connector": "off",
}
"""The flags that give the small recipe of version 0.1.0, with which some results were measured."""


def format_success(report: SuccessSummary) -> str:
    """Return the successes, their rate and its 95% interval, as in "45 of 50: 90% (79 to 96)"."""
    low, high = (round(100 * bound) for bound in report.interval)
    return f"{report.successes} of {report.episodes}: {report.success_rate:.0%} ({low} to {high})"


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of an experiment, and records the time of each in `seconds.json`.

    A stage's `name` is its folder under `out`. A stage resumes if it is run again.
    """

    out: Path
    model: str
    """The base model of new adapters."""
    scale: float = 1
    """A factor on every count of episodes and steps."""
    recipe_flags: dict[str, Any] = field(default_factory=dict)
    """The flags for each training run that takes at least one step."""
    processes: int | None = None
    """The number of simulator processes. By default, as in the commands."""

    def collect(
        self,
        name: str,
        rigs: Sequence[str],
        tasks: Sequence[str],
        episodes: int,
        noise: float = 0.2,
        style: DemonstrationStyle = "expert",
    ) -> Path:
        """Collect `episodes` demonstrations for each rig and task, or each task of a suite."""
        data = self.out / name
        batches = []
        for index, (rig, task) in enumerate(product(rigs, tasks)):
            first_seed = index * SEED_SPACING
            seeds = range(first_seed, first_seed + self._scaled(episodes))
            batches += assign_seeds([rig], [task], ["none"], seeds)
        done = {episode.header.seed for episode in finished_episodes(data)}
        batches = [
            replace(batch, seeds=tuple(sorted(set(batch.seeds) - done))) for batch in batches
        ]
        with self._timed(name):
            collect_batches(batches, data, Demonstrator(style, noise), self.processes)
        return data

    def make_twins(self, name: str, data: Path, rigs: Sequence[str]) -> Path:
        """Return a dataset with a twin of each episode: the same scene with another instruction."""
        with self._timed(name):
            add_twins(data, rigs, self.out / name)
        return self.out / name

    def train(self, name: str, data: Path | tuple[Path, ...], steps: int, **flags: Any) -> Path:
        """Train an adapter, and return its folder. With 0 steps, it acts as the untuned model."""
        defaults = {"model": self.model, "validation": 0.04, "resume": True}
        flags = defaults | (self.recipe_flags if steps else {}) | flags
        with self._timed(name):
            train(TrainSettings(data, self.out / name, max_steps=self._scaled(steps), **flags))
        return self.out / name

    def dagger(self, name: str, rounds: int, episodes: int, steps: int, **flags: Any) -> Path:
        """Run DAgger with `episodes` and `steps` in each round, and return the last adapter."""
        command = DaggerCommand(
            out=self.out / name,
            rounds=rounds,
            episodes=self._scaled(episodes),
            max_steps=self._scaled(steps),
            processes=self.processes,
            **flags,
        )
        # The standard output is kept for the benchmark's table.
        with self._timed(name), redirect_stdout(sys.stderr):
            command.run()
        return self.out / name / f"round-{rounds}"

    def evaluate(
        self,
        name: str,
        policy: Path,
        seed: int,
        trials: int,
        rig: str = FRANKA,
        tasks: Sequence[str] = ("pick-place",),
        shifts: Sequence[str] = ("none",),
        step_m: float | None = None,
    ) -> EvaluationReport:
        """Evaluate an adapter on `trials` seeds from `seed`, for each task and shift."""
        name = f"{name}-from-{seed}"
        specs = [PolicySpec(str(policy), step_m)]
        seeds = range(seed, seed + self._scaled(trials))
        out = self.out / name
        with self._timed(name):
            return evaluate_simulated(
                rig, tasks, shifts, specs, seeds, out, resume=True, processes=self.processes
            )

    def minutes(self, name: str) -> float:
        """Return the time spent on one stage."""
        return self._read_seconds()[name] / 60

    def total_minutes(self, prefix: str) -> float:
        """Return the time spent on all stages whose name starts with `prefix`."""
        timings = self._read_seconds()
        return sum(seconds for name, seconds in timings.items() if name.startswith(prefix)) / 60

    def _scaled(self, count: int) -> int:
        """Multiply a count by `scale`. The result is at least 2, except that 0 stays 0."""
        return max(2, round(self.scale * count)) if count else 0

    def _read_seconds(self) -> Counter[str]:
        file = self.out / "seconds.json"
        return Counter(json.loads(file.read_text()) if file.exists() else {})

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        """Add the block's time to the stage's total, even if the block is interrupted.

        A finished stage only checks its files when it is run again, so that time is not added.
        """
        finished = self.out / "finished" / f"{name}.stage"
        if finished.exists() and (self.out / name).exists():
            yield
            return
        finished.parent.mkdir(parents=True, exist_ok=True)
        finished.unlink(missing_ok=True)
        timings = self._read_seconds()
        earlier_seconds = timings[name] if (self.out / name).exists() else 0
        started = time.monotonic()
        try:
            yield
            finished.touch()
        finally:
            timings[name] = earlier_seconds + round(time.monotonic() - started)
            (self.out / "seconds.json").write_text(json.dumps(timings, indent=2))
