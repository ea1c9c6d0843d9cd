"""Finds the simulator that `--rig` names, and checks `--task` and `--shift` against it."""

from collections.abc import Sequence
from pathlib import Path

from showharness.entry_points import installed, load
from showharness.errors import ShowHarnessError, unknown
from showharness.interpreters.simulator import Simulator, SimulatorSettings
from showharness.rendering import prepare_rendering

TABLETOP = "sim-franka"
"""The entry point of the simulator that opens rig files."""


def simulator_name(rig: str | Path) -> str | None:
    """The name of an installed simulator, if `rig` is one."""
    name = str(rig).strip().lower()
    return name if name in installed("simulators") else None


def simulator_class(rig: str | Path) -> type[Simulator]:
    """Of a simulator's name, or of a simulated rig's file."""
    prepare_rendering()
    kind: type[Simulator] = load(
        installed("simulators")[simulator_name(rig) or TABLETOP], Simulator
    )
    return kind


def open_simulator(rig: str | Path, task: str, shift: str) -> Simulator:
    kind = simulator_class(rig)
    name = simulator_name(rig) or str(Path(rig).expanduser())
    settings = SimulatorSettings(name, _task(kind, task), _shifts(kind, shift))
    simulator = kind(settings)
    simulator.settings = settings  # for a subclass that did not call the base's __init__
    return simulator


def suite_tasks(rig: str | Path, task: str) -> Sequence[str]:
    """The tasks of a suite, or else the task alone."""
    suites = {name.lower(): tasks for name, tasks in simulator_class(rig).suites.items()}
    return suites.get(task.strip().lower(), [task])


def _task(kind: type[Simulator], typed: str) -> str:
    names, key = {name.lower(): name for name in kind.tasks}, typed.strip().lower()
    if key in map(str.lower, kind.suites):
        raise ShowHarnessError(
            f"{key} is a suite of tasks, which only collect, eval and dagger take. Name one task."
        )
    if names and key not in names:
        raise unknown("task", typed, [*kind.suites, *kind.tasks])
    return names.get(key, typed.strip())


def _shifts(kind: type[Simulator], typed: str) -> tuple[str, ...]:
    """From `lighting`, `lighting+viewpoint` or `none`, in the simulator's own order."""
    asked = {part.strip().lower() for part in typed.split("+")} - {"none"}
    for stranger in sorted(asked.difference(map(str.lower, kind.shifts))):
        joined = ["several joined by +"] if kind.shifts[1:] else []
        raise unknown("shift", stranger, ["none", *kind.shifts, *joined])
    return tuple(name for name in kind.shifts if name.lower() in asked)
