"""Measure the success rates of the paper's fine-tuning experiments, in simulation.

Each experiment collects data, trains an adapter, evaluates it beside the untuned model, and prints
its rows of the results table. All five take several hours on two cores. Run the same command again
to resume:

    python benchmarks/experiments.py pick-place shifts arms precise yaw
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tyro
from stages import FIRST_RELEASE_RECIPE, FRANKA, PIPER, SMOLVLM, StageRunner, format_success

from showharness.deploy.evaluation import EvaluationReport
from showharness.signals import exit_on_error
from showharness.sim.tabletop.shifts import SHIFT_KINDS
from showharness.types import FIRST_EVAL_SEED
from showharness.vlm.manifest import Manifest

ExperimentName = Literal["pick-place", "shifts", "arms", "precise", "yaw"]
BOTH_RIGS = (FRANKA, PIPER)
PRECISE_TASKS = ("stack", "insert")
UNTUNED_TRIALS = 3
"""The untuned model has all its layers and is slow, so it gets only this many seeds a task."""


class TunedAdapter(NamedTuple):
    """An adapter, and the folder under `--out` that holds all the stages that made it."""

    path: Path
    stage_prefix: str


class RowReports(NamedTuple):
    """The two evaluations in one row of the table."""

    tuned: EvaluationReport
    untuned: EvaluationReport


@dataclass(frozen=True)
class PaperExperiments:
    """The experiments to run, and their settings."""

    names: tyro.conf.Positional[tuple[ExperimentName, ...]]
    """The experiments to run. pick-place, shifts and arms share one adapter."""
    model: str = SMOLVLM
    """The base model, as a Hub id or a folder. With a GPU, try Qwen/Qwen3.5-2B."""
    out: Path = Path("outputs/experiments")
    """The folder for the datasets, the adapters and the trials. Each model needs its own."""
    seed: int = FIRST_EVAL_SEED
    """The first seed to evaluate on. Use 90000 while you change the recipe, so that the default
    seeds stay unseen."""
    scale: float = 1
    """A factor on every count of episodes and steps, for a quick trial."""

    def run(self) -> None:
        """Run the named experiments, and print each row as soon as it is measured."""
        experiments = {
            "pick-place": self._pick_place_rows,
            "shifts": self._shift_rows,
            "arms": self._arm_rows,
            "precise": self._precise_rows,
            "yaw": self._yaw_rows,
        }
        print("| Experiment | Tuned | Untuned | Episodes | Minutes |\n" + "|---" * 5 + "|")
        for name in self.names:
            for row in experiments[name]():
                print(row, flush=True)

    def _pick_place_rows(self) -> Iterator[str]:
        adapter = self._pick_place_adapter
        seen = self._evaluate(adapter, 50, tasks=["pick-place"])
        swapped = self._evaluate(adapter, 50, tasks=["pick-place-swapped"])
        yield self._format_row("Seen objects", adapter, seen)
        yield self._format_row("The same layouts, other instructions", adapter, swapped)
        unseen = self._evaluate(adapter, 30, tasks=["pick-place-unseen"])
        yield self._format_row("Unseen objects", adapter, unseen)

        pairs = zip(seen.tuned.trials, swapped.tuned.trials, strict=True)
        both_count = sum(first.success and second.success for first, second in pairs)
        yield (
            f"\nThe adapter followed both instructions on {both_count} layouts. "
            "A policy that ignores the instruction would do so on none.\n"
        )

    def _shift_rows(self) -> Iterator[str]:
        adapter = self._pick_place_adapter
        for shift in SHIFT_KINDS:
            reports = self._evaluate(adapter, 20, shifts=[shift])
            yield self._format_row(shift.title(), adapter, reports)

    def _arm_rows(self) -> Iterator[str]:
        adapter = self._pick_place_adapter
        for rig in BOTH_RIGS:
            reports = self._evaluate(adapter, 50, rig=rig, tasks=["pick-place"])
            yield self._format_row(rig, adapter, reports)

    def _precise_rows(self) -> Iterator[str]:
        adapter = self._precise_adapter
        for step_cm in (2, 1):
            reports = self._evaluate(adapter, 25, tasks=PRECISE_TASKS, step_m=step_cm / 100)
            yield self._format_row(f"Stack and insert, {step_cm} cm", adapter, reports)

    def _yaw_rows(self) -> Iterator[str]:
        adapter = self._yaw_adapter
        trained_angles = self._evaluate(adapter, 20, tasks=["lift-stick"])
        yield self._format_row("At 0° and 45°", adapter, trained_angles)
        new_angle = self._evaluate(adapter, 50, tasks=["lift-stick-90"])
        yield self._format_row("At 90°", adapter, new_angle)

    @cached_property
    def _stages(self) -> StageRunner:
        flags = FIRST_RELEASE_RECIPE if self.model == SMOLVLM else {}
        return StageRunner(self.out, self.model, self.scale, flags)

    @cached_property
    def _pick_place_adapter(self) -> TunedAdapter:
        """One adapter for both arms: trained on demonstrations and their twins, then by DAgger."""
        stages = self._stages
        tasks = ("pick-place",)
        demonstrations = stages.collect("tuned/pick-place/data", BOTH_RIGS, tasks, episodes=350)
        twins = stages.make_twins("tuned/pick-place/twins", demonstrations, BOTH_RIGS)
        data = (demonstrations, twins)
        first_adapter = stages.train("tuned/pick-place/adapter", data, steps=2600)
        path = stages.dagger(
            "tuned/pick-place/dagger",
            rounds=1,
            episodes=80,
            steps=400,
            rig=BOTH_RIGS,
            task=tasks,
            policy=first_adapter,
            data=data,
        )
        return TunedAdapter(path, "tuned/pick-place/")

    @cached_property
    def _precise_adapter(self) -> TunedAdapter:
        data = self._stages.collect("tuned/precise/data", [FRANKA], PRECISE_TASKS, episodes=100)
        path = self._stages.train("tuned/precise/adapter", data, steps=1000)
        return TunedAdapter(path, "tuned/precise/")

    @cached_property
    def _yaw_adapter(self) -> TunedAdapter:
        data = self._stages.collect("tuned/yaw/data", [FRANKA], ["lift-stick"], episodes=120)
        path = self._stages.train("tuned/yaw/adapter", data, steps=500)
        return TunedAdapter(path, "tuned/yaw/")

    @cached_property
    def _untuned_adapter(self) -> Path:
        """The model with all its layers and no training. Its prompt explains the conventions."""
        # Nothing is learnt from this dataset. It only gives the names of the cameras.
        data = self._stages.collect("untuned/data", [FRANKA], ["lift"], episodes=2)
        return self._stages.train("untuned/adapter", data, steps=0, picture_size=128)

    def _evaluate(
        self, adapter: TunedAdapter, trials: int, rig: str = FRANKA, **options: Any
    ) -> RowReports:
        """Evaluate the adapter and the untuned model. `options` go to `StageRunner.evaluate`."""
        # The folder is named after the rig and the options, as in sim-franka-stack-insert-0.02.
        words = [rig]
        for value in options.values():
            words += value if isinstance(value, list | tuple) else [str(value)]
        name = "-".join(words)

        untuned_adapter = self._untuned_adapter
        tuned = self._stages.evaluate(
            f"trials/tuned/{name}", adapter.path, self.seed, trials, rig, **options
        )
        untuned = self._stages.evaluate(
            f"trials/untuned/{name}", untuned_adapter, self.seed, UNTUNED_TRIALS, rig, **options
        )
        return RowReports(tuned, untuned)

    def _format_row(self, title: str, adapter: TunedAdapter, reports: RowReports) -> str:
        episode_ids = Manifest.read(adapter.path).episodes
        episodes = len(episode_ids["training"] + episode_ids["validation"])
        minutes = self._stages.total_minutes(adapter.stage_prefix)
        successes = f"{format_success(reports.tuned)} | {format_success(reports.untuned)}"
        return f"| {title} | {successes} | {episodes:,} | {minutes:.0f} |"


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(PaperExperiments, description=__doc__).run()
