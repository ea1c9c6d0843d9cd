"""The paper's fine-tuned experiments, in simulation. Run again, each resumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import tyro
from lab import FRANKA, PIPER, SMOLVLM, Lab, figure

from showharness.deploy.evaluation import EvaluationReport
from showharness.signals import exit_on_error
from showharness.sim.tabletop.shifts import SHIFT_KINDS
from showharness.types import FIRST_EVAL_SEED
from showharness.vlm.manifest import Manifest

Name = Literal["pick-place", "shifts", "arms", "precise", "yaw"]
BOTH, PRECISE = (FRANKA, PIPER), ("stack", "insert")
SWAPPED = "pick-place-swapped"
UNTUNED_TRIALS = 3


@dataclass(frozen=True)
class Experiments:
    """Each prints its rows of the results table."""

    names: tyro.conf.Positional[tuple[Name, ...]]
    """The first three share an adapter."""
    model: str = SMOLVLM
    """With a GPU, Qwen/Qwen3.5-2B."""
    out: Path = Path("outputs/experiments")
    """Give each model its own."""
    seed: int = FIRST_EVAL_SEED
    """The first to evaluate on. While you change the recipe, use 90000."""
    scale: float = 1
    """Multiplies every count of episodes and steps."""

    def run(self) -> None:
        print("| Experiment | Tuned | Untuned | Episodes | Minutes |\n" + "|---" * 5 + "|")
        for name in self.names:
            for row in getattr(self, name.replace("-", "_"))():
                print(row, flush=True)

    def pick_place(self) -> Iterator[str]:
        seen, swapped = (self._try("pick-place", 50, tasks=[t]) for t in ("pick-place", SWAPPED))
        yield self._row("Seen objects", "pick-place", seen)
        yield self._row("The same layouts, other instructions", "pick-place", swapped)
        unseen = self._try("pick-place", 30, tasks=["pick-place-unseen"])
        yield self._row("Unseen objects", "pick-place", unseen)
        pairs = zip(seen[0].trials, swapped[0].trials, strict=True)
        both = sum(one.success and other.success for one, other in pairs)
        yield f"\nIt followed both instructions on {both} layouts. Not reading gives 0.\n"

    def shifts(self) -> Iterator[str]:
        for kind in SHIFT_KINDS:
            yield self._row(kind.title(), "pick-place", self._try("pick-place", 20, shifts=[kind]))

    def arms(self) -> Iterator[str]:
        for rig in BOTH:
            found = self._try("pick-place", 50, rig=rig, tasks=["pick-place"])
            yield self._row(rig, "pick-place", found)

    def precise(self) -> Iterator[str]:
        for cm in (2, 1):
            found = self._try("precise", 25, tasks=PRECISE, step_m=cm / 100)
            yield self._row(f"Stack and insert, {cm} cm", "precise", found)

    def yaw(self) -> Iterator[str]:
        yield self._row("At 0° and 45°", "yaw", self._try("yaw", 20, tasks=["lift-stick"]))
        yield self._row("At 90°", "yaw", self._try("yaw", 50, tasks=["lift-stick-90"]))

    @cached_property
    def _lab(self) -> Lab:
        return Lab(self.out, self.model, self.scale)

    @cached_property
    def _pick_place(self) -> Path:
        lab, tasks = self._lab, ("pick-place",)
        shown = lab.collect("tuned/pick-place/data", BOTH, tasks, 350)
        data = lab.retell("tuned/pick-place/twins", shown, BOTH)
        cloned = lab.train("tuned/pick-place/adapter", data, 2600)
        flags = {"rig": BOTH, "task": tasks, "policy": cloned, "data": data}
        return lab.dagger("tuned/pick-place/dagger", 1, 80, 400, **flags)

    @cached_property
    def _precise(self) -> Path:
        data = self._lab.collect("tuned/precise/data", [FRANKA], PRECISE, 100)
        return self._lab.train("tuned/precise/adapter", data, 1000)

    @cached_property
    def _yaw(self) -> Path:
        data = self._lab.collect("tuned/yaw/data", [FRANKA], ["lift-stick"], 120)
        return self._lab.train("tuned/yaw/adapter", data, 500)

    @cached_property
    def _untuned(self) -> Path:
        """The whole model, with the written conventions."""
        setup = self._lab.collect("untuned/data", [FRANKA], ["lift"], 2)  # it names the cameras
        return self._lab.train("untuned/adapter", setup, 0, picture_size=128)

    def _adapter(self, name: str) -> Path:
        return getattr(self, f"_{name.replace('-', '_')}")

    def _try(
        self, adapter: str, trials: int, rig: str = FRANKA, **how: Any
    ) -> list[EvaluationReport]:
        """The tuned model, and then the untuned."""
        words = (v if isinstance(v, list | tuple) else [v] for v in how.values())
        name = "-".join([rig, *(str(word) for own in words for word in own)])
        runs = ("tuned", self._adapter(adapter), trials), ("untuned", self._untuned, UNTUNED_TRIALS)
        return [
            self._lab.evaluate(f"trials/{who}/{name}", policy, self.seed, count, rig, **how)
            for who, policy, count in runs
        ]

    def _row(self, title: str, adapter: str, reports: list[EvaluationReport]) -> str:
        ids = Manifest.read(self._adapter(adapter)).episodes
        episodes, minutes = (
            len(ids["training"] + ids["validation"]),
            self._lab.minutes(f"tuned/{adapter}/"),
        )
        return f"| {title} | {' | '.join(map(figure, reports))} | {episodes:,} | {minutes:.0f} |"


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(Experiments).run()
