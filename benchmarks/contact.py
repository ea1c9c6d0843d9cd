"""Contact through the real drivers, on the tests' stand-ins. The forces are MuJoCo's own."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro

from showharness.interpreters.rig import hardware
from showharness.rendering import prepare_rendering
from showharness.units import TRANSLATIONS

prepare_rendering()
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stand_ins import trials  # noqa: E402
from stand_ins.lab import franka_lab, piper_lab  # noqa: E402
from stand_ins.physics import Estimates  # noqa: E402

LABS: dict[str, Callable[..., Any]] = {"franka": franka_lab, "piper": piper_lab}


@contextmanager
def opened(arm: str, task: str, estimates: Estimates, keys: str, limits: str) -> Iterator[Any]:
    with (
        tempfile.TemporaryDirectory() as folder,
        LABS[arm](Path(folder), cameras=(), task=task, estimates=estimates) as lab,
    ):
        lab.edit("[arms.arm]", f"[arms.arm]\n{keys}")
        with trials.open_with_default_limits(lab, limits) as rig:
            yield lab, rig


def expert(lab: Any, rig: Any, seeds: range) -> str:
    successes, results, times, peaks = 0, Counter[str](), [], []
    for seed in seeds:
        succeeded, steps, milliseconds = trials.play_expert(lab, rig, seed)
        successes, times = successes + succeeded, times + milliseconds
        results.update(steps)
        peaks.append(float(lab.board["peak"]))
    return (
        f"{successes} of {len(seeds)} succeeded, steps {dict(results)}, {np.mean(times):.0f} ms a "
        f"step, peak {np.median(peaks):.0f} N (most {max(peaks):.0f})"
    )


def free(lab: Any, rig: Any, seeds: range) -> str:
    """Steps there and back, with nothing in the way."""
    errors, started = [], int(lab.board["ticks"])
    for seed in seeds:
        there = TRANSLATIONS[np.random.default_rng(seed).integers(len(TRANSLATIONS))]
        for unit in (there, there.opposite):
            target = rig.interpreters[0].target(unit, trials.STEP)
            trials.step(lab, rig, unit)
            errors.append(1000 * target.distance_to(lab.truth())[0])
    milliseconds = (int(lab.board["ticks"]) - started) / len(errors)
    return f"off by {max(errors):.1f} mm at most, {milliseconds:.0f} ms a step"


def summary(touches: Sequence[trials.Touch]) -> str:
    peaks, remaining, astray = np.array([(t.peak, t.remaining, t.astray) for t in touches]).T
    return (
        f"{dict(Counter(t.result for t in touches))}, peak {np.median(peaks):.0f} N (most "
        f"{peaks.max():.0f}), remaining {remaining.max():.1f} N at most ({sum(remaining >= 10)} "
        f"over 10), off the path by {1000 * astray.max():.1f} mm at most"
    )


def main(
    arm: Literal["franka", "piper"],
    trial: Literal["pick-place", "obstacles", "set-down", "free"],
    /,
    count: int = 30,
    seed: int = 100_000,
    estimates: Estimates = Estimates(),  # noqa: B008
    keys: str = "",
    limits: str = "",
    controller: Literal["JointImpedance", "Tracker"] | None = None,
) -> None:
    """`keys` and `limits` are lines for the rig file's arm, and for its limits."""
    if controller:
        import franka_controllers

        hardware.find_driver = lambda *_: getattr(franka_controllers, controller)
    task, seeds = "pick-place" if trial == "pick-place" else "lift", range(seed, seed + count)
    with opened(arm, task, estimates, keys, limits) as (lab, rig):
        if trial == "pick-place":
            print(expert(lab, rig, seeds))
        elif trial == "free":
            print(free(lab, rig, seeds))
        elif trial == "set-down":
            print(summary([trials.set_down(lab, rig, seed) for seed in seeds]))
        else:
            obstacles = trials.Obstacles(lab)
            print(summary([obstacles.meet(rig, seed) for seed in seeds]))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
