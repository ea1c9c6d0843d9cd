"""Train adapters for all 50 tasks of Meta-World, and evaluate them.

`one-camera` has the inputs of the published protocol. `all-cameras` adds the two cameras on the
gripper, and then a round of DAgger. The script needs `make metaworld`, and about 55 GB of disk.
Run the same command again to resume:

    python benchmarks/mt50.py one-camera all-cameras
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import tyro
from stages import SMOLVLM, StageRunner, format_success

from showharness.signals import exit_on_error
from showharness.types import FIRST_EVAL_SEED

ExperimentName = Literal["one-camera", "all-cameras"]
RIG = "metaworld"
SUITE = ("mt50",)
GROUPS = ("easy", "medium", "hard", "very hard")
EPISODES_PER_TASK = 50
TRIALS_PER_TASK = 10
NOISE = 0.15
STEPS = 10_000
"""The optimiser steps of each experiment. In `all-cameras`, DAgger's steps are a part of them."""
DAGGER_STEPS = 3000
DAGGER_EPISODES_PER_TASK = 6
FLAGS: dict[str, Any] = {
    "position": True,
    "mirror": "off",  # the corner camera does not look along an axis
    "augment": 0,  # the scene's look never changes
    "validation": 0.02,
}


@dataclass(frozen=True)
class MT50Experiments:
    """The experiments to run, and their settings."""

    names: tyro.conf.Positional[tuple[ExperimentName, ...]]
    """The experiments to run. They share their demonstrations."""
    out: Path = Path("outputs/mt50")
    """The folder for the datasets, the adapters and the trials."""
    scale: float = 1
    """A factor on every count of episodes and steps, for a quick trial."""
    processes: int | None = None
    """The number of simulator processes. By default one for each CPU core, and at most 4."""

    def run(self) -> None:
        """Run the named experiments, and print each row as soon as it is measured."""
        trainers = {"one-camera": self._train_one_camera, "all-cameras": self._train_all_cameras}
        groups = " | ".join(group.capitalize() for group in GROUPS)
        print(f"| Adapter | {groups} | Mean | Successes | Minutes of training and DAgger |")
        print("|---" * 8 + "|")
        for name in self.names:
            print(self._row(name, trainers[name]()), flush=True)

    def _train_one_camera(self) -> Path:
        return self._stages.train("adapters/one-camera", self._data, STEPS, cameras=("corner",))

    def _train_all_cameras(self) -> Path:
        adapter = self._stages.train("adapters/all-cameras", self._data, STEPS - DAGGER_STEPS)
        flags = {"rig": (RIG,), "task": SUITE, "policy": str(adapter), "data": (self._data,)}
        return self._stages.dagger(
            "adapters/all-cameras-dagger", 1, DAGGER_EPISODES_PER_TASK, DAGGER_STEPS, **flags
        )

    @cached_property
    def _stages(self) -> StageRunner:
        return StageRunner(self.out, SMOLVLM, self.scale, FLAGS, self.processes)

    @cached_property
    def _data(self) -> Path:
        return self._stages.collect("data", [RIG], SUITE, EPISODES_PER_TASK, NOISE)

    def _row(self, name: str, adapter: Path) -> str:
        """Evaluate an adapter, and return its success rates in percent, as papers give them."""
        report = self._stages.evaluate(
            f"trials/{name}", adapter, FIRST_EVAL_SEED, TRIALS_PER_TASK, RIG, SUITE
        )
        rates = [report.difficulty_groups[group].success_rate for group in GROUPS]
        percents = [f"{100 * rate:.1f}" for rate in (*rates, report.group_mean)]
        minutes = self._stages.total_minutes(f"adapters/{name}")
        cells = [name, *percents, format_success(report), f"{minutes:.0f}"]
        return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(MT50Experiments, description=__doc__).run()
