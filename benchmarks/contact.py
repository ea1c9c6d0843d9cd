"""Measure the forces and errors of an arm on contact, through its real driver.

The arm is one of the tests' stand-ins: a MuJoCo model that the maker's SDK controls in real time.
The forces are those that MuJoCo computes, and not the driver's estimates. For example:

    python benchmarks/contact.py franka obstacles --count 200
"""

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
from showharness.interpreters.rig.real import RealRig
from showharness.rendering import prepare_rendering
from showharness.units import TRANSLATIONS

prepare_rendering()  # before the stand-ins import MuJoCo
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stand_ins import contact_trials  # noqa: E402
from stand_ins.lab import franka_lab, piper_lab  # noqa: E402
from stand_ins.physics import EstimateFactors  # noqa: E402

LAB_OPENERS: dict[str, Callable[..., Any]] = {"franka": franka_lab, "piper": piper_lab}
PRESSING_FORCE_N = 10
"""A contact counts as still pressing if this much force remains after the step."""


@contextmanager
def open_stand_in(
    arm: str, task: str, estimates: EstimateFactors, arm_lines: str, limit_lines: str
) -> Iterator[tuple[Any, RealRig]]:
    """Yield the lab, which knows the simulation's true state, and the rig that drives its arm."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LAB_OPENERS[arm](Path(folder), cameras=(), task=task, estimates=estimates) as lab,
    ):
        lab.edit("[arms.arm]", f"[arms.arm]\n{arm_lines}")
        with contact_trials.open_with_default_limits(lab, limit_lines) as rig:
            yield lab, rig


def measure_expert(lab: Any, rig: RealRig, seeds: range) -> str:
    """Run the expert on each seed, and describe its successes, its speed and the peak forces."""
    successes = 0
    result_counts = Counter[str]()
    step_times_ms = []
    peak_forces = []
    for seed in seeds:
        succeeded, results, times_ms = contact_trials.play_expert(lab, rig, seed)
        successes += succeeded
        result_counts.update(results)
        step_times_ms += times_ms
        peak_forces.append(float(lab.board["peak"]))
    return (
        f"{successes} of {len(seeds)} succeeded, steps {dict(result_counts)}, "
        f"{np.mean(step_times_ms):.0f} ms a step, "
        f"peak {np.median(peak_forces):.0f} N (most {max(peak_forces):.0f})"
    )


def measure_free_moves(lab: Any, rig: RealRig, seeds: range) -> str:
    """Step in a random direction and back with nothing in the way, and describe the errors."""
    errors_mm = []
    started_ms = int(lab.board["ticks"])  # a tick is a millisecond of the stand-in's own time
    for seed in seeds:
        outward = TRANSLATIONS[np.random.default_rng(seed).integers(len(TRANSLATIONS))]
        for unit in (outward, outward.opposite):
            target = rig.interpreters[0].target(unit, contact_trials.STEP)
            contact_trials.execute_unit(lab, rig, unit)
            error_m, _ = target.distance_to(lab.truth())
            errors_mm.append(1000 * error_m)
    step_ms = (int(lab.board["ticks"]) - started_ms) / len(errors_mm)
    return f"off by {max(errors_mm):.1f} mm at most, {step_ms:.0f} ms a step"


def describe_touches(touches: Sequence[contact_trials.ContactMeasurement]) -> str:
    """Describe how the steps ended, their forces, and how far the tool left its path."""
    result_counts = Counter(touch.result for touch in touches)
    peak_forces = [touch.peak for touch in touches]
    remaining_forces = [touch.remaining for touch in touches]
    pressing_count = sum(force >= PRESSING_FORCE_N for force in remaining_forces)
    path_error_mm = 1000 * max(touch.path_deviation for touch in touches)
    return (
        f"{dict(result_counts)}, "
        f"peak {np.median(peak_forces):.0f} N (most {max(peak_forces):.0f}), "
        f"remaining {max(remaining_forces):.1f} N at most "
        f"({pressing_count} over {PRESSING_FORCE_N}), "
        f"off the path by {path_error_mm:.1f} mm at most"
    )


def main(
    arm: Literal["franka", "piper"],
    trial: Literal["pick-place", "obstacles", "set-down", "free"],
    /,
    count: int = 30,
    seed: int = 100_000,
    estimates: EstimateFactors = EstimateFactors(),  # noqa: B008
    keys: str = "",
    limits: str = "",
    controller: Literal["JointImpedance", "Tracker"] | None = None,
) -> None:
    """Run one kind of trial on one arm, and print a line of results.

    Args:
        arm: The arm to simulate.
        trial: pick-place runs the expert. obstacles steps into a rigid cube. set-down lowers a held
            cube into the table. free steps with nothing in the way.
        count: The number of trials.
        seed: The seed of the first trial. Later trials count up from it.
        estimates: Factors on the properties of the simulated arm that are only estimated.
        keys: TOML lines to add to the arm's table in the rig file, such as collision_force=20.
        limits: TOML lines to add to the limits in the rig file, such as max_speed=0.03.
        controller: Another way to control the Franka. By default, the driver's own is used.
    """
    if controller:
        from franka_controllers import DRIVERS  # it needs franky, which a Piper does not

        hardware.find_driver = lambda *_: DRIVERS[controller]
    task = "pick-place" if trial == "pick-place" else "lift"
    seeds = range(seed, seed + count)
    with open_stand_in(arm, task, estimates, keys, limits) as (lab, rig):
        if trial == "pick-place":
            print(measure_expert(lab, rig, seeds))
        elif trial == "free":
            print(measure_free_moves(lab, rig, seeds))
        elif trial == "set-down":
            print(
                describe_touches([contact_trials.set_cube_down(lab, rig, seed) for seed in seeds])
            )
        else:
            obstacles = contact_trials.ObstacleTrials(lab)
            print(describe_touches([obstacles.run_trial(rig, seed) for seed in seeds]))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
