"""Measure what a shortened SmolVLM learns from as many demonstrations as a person can record.

The task is pick-place, and the demonstrations are scripted with a person's faults. The trainer
gets only what a real rig records. Run the same command again to resume:

    python benchmarks/demonstrations.py seeds shifts first-release new-items counts parts
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import tyro
from stages import (
    DEVELOPMENT_SEED,
    FIRST_RELEASE_RECIPE,
    FRANKA,
    SMOLVLM,
    StageRunner,
    format_success,
)
from success_plot import plot_success

from showharness.deploy.evaluation.report import EvaluationReport, SuccessSummary
from showharness.signals import exit_on_error
from showharness.sim.tabletop.shifts import SHIFT_KINDS
from showharness.types import FIRST_EVAL_SEED

ExperimentName = Literal["seeds", "shifts", "first-release", "new-items", "counts", "parts"]
EPISODES = 200
EPISODE_COUNTS = (25, 50, 100, 200, 400)
TRIALS = 100
STEPS = 3500
TRAINING_SEEDS = (0, 1, 2)
BASELINE = "seed-2"
BASELINE_FLAGS = {"seed": 2}
"""The run of `seeds` that `counts` and `parts` change."""
FIRST_RELEASE_FLAGS = FIRST_RELEASE_RECIPE | {"steps": 1500}
COLOURS_EPISODES = 600
COLOURS_FLAGS = {"steps": 7000, "augment": 0}
NEW_ITEM_TASKS = ("pick-place-new", "pick-place-new-swapped")
PART_FLAGS: dict[str, dict[str, Any]] = {
    "no-hindsight": {"hindsight": "off"},
    "no-mirror": {"mirror": "off"},
    "no-augment": {"augment": 0},
    "no-connector": {"connector": "off"},
    "no-mirror-no-connector": {"mirror": "off", "connector": "off"},
}


@dataclass(frozen=True)
class DemonstrationExperiments:
    """The experiments to run, and their settings."""

    names: tyro.conf.Positional[tuple[ExperimentName, ...]]
    """The experiments to run. `counts` and `parts` are evaluated on development seeds."""
    out: Path = Path("outputs/demonstrations")
    """The folder for the datasets, the adapters, the trials and the plot of `counts`."""
    scale: float = 1
    """A factor on every count of episodes and steps, for a quick trial."""
    processes: int | None = None
    """The number of simulator processes. By default one for each CPU core, and at most 4."""

    def run(self) -> None:
        """Run the named experiments, and print each row as soon as it is measured."""
        experiments = {
            "seeds": self._seed_rows,
            "shifts": lambda: self._shift_rows("seed-0", {}),
            "first-release": self._first_release_rows,
            "new-items": self._new_item_rows,
            "counts": self._count_rows,
            "parts": self._part_rows,
        }
        print(
            "| Adapter | Scene | Successes | Failures | Minutes of training |\n" + "|---" * 5 + "|"
        )
        for name in self.names:
            for row in experiments[name]():
                print(row, flush=True)

    def _seed_rows(self) -> Iterator[str]:
        for seed in TRAINING_SEEDS:
            name = f"seed-{seed}"
            yield self._format(name, "none", self._measure(name, {"seed": seed}))

    def _shift_rows(self, name: str, flags: dict[str, Any]) -> Iterator[str]:
        report = self._measure_shifts(name, flags, FIRST_EVAL_SEED)
        yield self._format(name, "all shifts", report)
        for group in report.groups:
            yield self._format(name, group.shift, group)

    def _first_release_rows(self) -> Iterator[str]:
        report = self._measure("first-release", FIRST_RELEASE_FLAGS)
        yield self._format("first-release", "none", report)
        yield from self._shift_rows("first-release", FIRST_RELEASE_FLAGS)

    def _new_item_rows(self) -> Iterator[str]:
        data = self._collect("data-colours", "pick-place-colours", COLOURS_EPISODES)
        adapters = {"colours": COLOURS_FLAGS, "first-release-colours": FIRST_RELEASE_FLAGS}
        for name, flags in adapters.items():
            adapter = self._stages.train(f"adapters/{name}", data, **flags)
            report = self._stages.evaluate(
                f"trials/{name}-new", adapter, FIRST_EVAL_SEED, TRIALS // 2, tasks=NEW_ITEM_TASKS
            )
            successes = Counter(trial.seed for trial in report.trials if trial.success)
            both = sum(count == len(NEW_ITEM_TASKS) for count in successes.values())
            yield self._format(name, f"new items, both instructions on {both} layouts", report)
            for group in report.groups:
                yield self._format(name, group.task, group)

    def _count_rows(self) -> Iterator[str]:
        reports = {}
        for count in EPISODE_COUNTS:
            name = BASELINE if count == EPISODES else f"episodes-{count}"
            reports[count] = self._measure(name, BASELINE_FLAGS, count, first_seed=DEVELOPMENT_SEED)
            yield self._format(name, "none, development seeds", reports[count])
        plot_success(reports, self.out / "counts.png")

    def _part_rows(self) -> Iterator[str]:
        for name, change in ({BASELINE: {}} | PART_FLAGS).items():
            flags = BASELINE_FLAGS | change
            report = self._measure(name, flags, first_seed=DEVELOPMENT_SEED)
            yield self._format(name, "none, development seeds", report)
            report = self._measure_shifts(name, flags, DEVELOPMENT_SEED)
            yield self._format(name, "all shifts, development seeds", report)

    @cached_property
    def _stages(self) -> StageRunner:
        return StageRunner(self.out, SMOLVLM, self.scale, processes=self.processes)

    def _measure(
        self,
        name: str,
        flags: dict[str, Any],
        episodes: int = EPISODES,
        first_seed: int = FIRST_EVAL_SEED,
    ) -> EvaluationReport:
        """Collect, train and evaluate, as far as that is still to do."""
        adapter = self._train(name, flags, episodes)
        return self._stages.evaluate(f"trials/{name}-none", adapter, first_seed, TRIALS)

    def _measure_shifts(
        self, name: str, flags: dict[str, Any], first_seed: int
    ) -> EvaluationReport:
        """Do the same as `_measure`, with the trials divided among the shifts."""
        adapter = self._train(name, flags)
        trials = TRIALS // len(SHIFT_KINDS)
        return self._stages.evaluate(
            f"trials/{name}-shifts", adapter, first_seed, trials, shifts=SHIFT_KINDS
        )

    def _train(self, name: str, flags: dict[str, Any], episodes: int = EPISODES) -> Path:
        data = self._collect(f"data-{episodes}", "pick-place", episodes)
        return self._stages.train(f"adapters/{name}", data, **({"steps": STEPS} | flags))

    def _collect(self, name: str, task: str, episodes: int) -> Path:
        return self._stages.collect(name, [FRANKA], [task], episodes, noise=0, style="keyboard")

    def _format(self, name: str, scene: str, report: SuccessSummary) -> str:
        causes = ", ".join(f"{cause} {count}" for cause, count in report.causes.items())
        minutes = self._stages.minutes(f"adapters/{name}")
        return f"| {name} | {scene} | {format_success(report)} | {causes} | {minutes:.1f} |"


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(DemonstrationExperiments, description=__doc__).run()
