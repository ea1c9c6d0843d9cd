"""The stages of an experiment. Each resumes, and the time that it took is kept."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from showharness.cli.dagger import DaggerCommand
from showharness.deploy.batches import SeedBatch
from showharness.deploy.collect import collect_batches
from showharness.deploy.evaluation import EvaluationReport
from showharness.deploy.evaluation.simulated import evaluate_simulated
from showharness.deploy.policy_spec import PolicySpec
from showharness.improve.twins import add_twins
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
FRANKA, PIPER = "sim-franka", "sim-piper"
SEEDS_APART = 10_000
"""Each rig and task learns from layouts of its own."""
DEVELOPMENT_SEED = 90_000


def figure(report: EvaluationReport) -> str:
    low, high = (round(100 * bound) for bound in report.interval)
    return f"{report.successes} of {report.episodes}: {report.success_rate:.0%} ({low} to {high})"


@dataclass(frozen=True)
class Lab:
    out: Path
    model: str
    scale: float = 1
    """Multiplies every count of episodes and steps."""

    def collect(
        self, name: str, rigs: Sequence[str], tasks: Sequence[str], each: int, noise: float = 0.2
    ) -> Path:
        data, batches = self.out / name, []
        for number, (rig, task) in enumerate(product(rigs, tasks)):
            seeds = range(number * SEEDS_APART, number * SEEDS_APART + self.count(each))
            batches.append(SeedBatch(rig, task, "none", tuple(seeds)).without_done_seeds(data))
        with self._timed(name):
            collect_batches(batches, data, noise)
        return data

    def retell(self, name: str, data: Path, rigs: Sequence[str]) -> tuple[Path, Path]:
        """The dataset and its twins."""
        with self._timed(name):
            add_twins(data, rigs, self.out / name)
        return data, self.out / name

    def train(self, name: str, data: Path | tuple[Path, ...], steps: int, **flags: Any) -> Path:
        """With no steps, it is the untuned model."""
        flags = {"model": self.model, "validation": 0.04, "resume": True} | flags
        with self._timed(name):
            train(TrainSettings(data, self.out / name, max_steps=self.count(steps), **flags))
        return self.out / name

    def dagger(self, name: str, rounds: int, episodes: int, steps: int, **flags: Any) -> Path:
        counts = {"episodes": self.count(episodes), "max_steps": self.count(steps)}
        with self._timed(name):
            DaggerCommand(out=self.out / name, rounds=rounds, **counts, **flags).run()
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
        drivers, own = [PolicySpec(str(policy), step_m)], range(seed, seed + self.count(trials))
        with self._timed(name := f"{name}-from-{seed}"):
            return evaluate_simulated(
                rig, tasks, shifts, drivers, own, self.out / name, resume=True
            )

    def count(self, usual: int) -> int:
        return usual and max(2, round(self.scale * usual))

    def minutes(self, folder: str) -> float:
        """Of the stages that wrote there."""
        return sum(s for name, s in self._seconds().items() if name.startswith(folder)) / 60

    def _seconds(self) -> Counter[str]:
        file = self.out / "seconds.json"
        return Counter(json.loads(file.read_text()) if file.exists() else {})

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            (seconds := self._seconds())[name] += round(time.monotonic() - start)
            self.out.mkdir(parents=True, exist_ok=True)
            (self.out / "seconds.json").write_text(json.dumps(seconds, indent=2))
