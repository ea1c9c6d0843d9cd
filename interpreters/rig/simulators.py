"""Finds the simulator that `--rig` names, and checks `--task` and `--shift` against it.

A *shift* is a variation of the scene, such as different lighting. A *suite* is a named set of
tasks.
"""

from collections.abc import Sequence
from pathlib import Path

from showharness.entry_points import find_entry_points, load_entry_point
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.interpreters.simulator import Simulator, SimulatorSettings
from showharness.rendering import prepare_rendering

TABLETOP_ENTRY_POINT = "sim-franka"
"""The entry point of the simulator that opens rig files."""


def simulator_name(rig: str | Path) -> str | None:
    """Return the name of the installed simulator that `rig` names, or None if there is none."""
    name = str(rig).strip().lower()
    return name if name in find_entry_points("simulators") else None


def simulator_class(rig: str | Path) -> type[Simulator]:
    """Load the simulator class for a simulator's name, or for a simulated rig's file."""
    prepare_rendering()
    simulator_type: type[Simulator] = load_entry_point(
        find_entry_points("simulators")[simulator_name(rig) or TABLETOP_ENTRY_POINT], Simulator
    )
    return simulator_type


def open_simulator(rig: str | Path, task: str, shift: str) -> Simulator:
    """Validate the task and the shift, and create the simulator."""
    simulator_type = simulator_class(rig)
    name = simulator_name(rig) or str(Path(rig).expanduser())
    settings = SimulatorSettings(
        name, _resolve_task(simulator_type, task), _parse_shifts(simulator_type, shift)
    )
    simulator = simulator_type(settings)
    simulator.settings = settings  # for a subclass that did not call the base's __init__
    return simulator


def suite_tasks(rig: str | Path, task: str) -> Sequence[str]:
    """Return the tasks of the suite that `task` names, or only `task` if it is not a suite."""
    suites = {name.lower(): tasks for name, tasks in simulator_class(rig).suites.items()}
    return suites.get(task.strip().lower(), [task])


def _resolve_task(simulator_type: type[Simulator], text: str) -> str:
    """Return the simulator's own spelling of the task that the user typed."""
    names = {name.lower(): name for name in simulator_type.tasks}
    key = text.strip().lower()
    if key in map(str.lower, simulator_type.suites):
        raise ShowHarnessError(
            f"{key} is a suite of tasks, which only collect, eval and dagger take. Name one task."
        )
    if names and key not in names:
        raise unknown_name_error("task", text, [*simulator_type.suites, *simulator_type.tasks])
    return names.get(key, text.strip())


def _parse_shifts(simulator_type: type[Simulator], text: str) -> tuple[str, ...]:
    """Parse `lighting`, `lighting+viewpoint` or `none` into names, in the simulator's order."""
    requested = {part.strip().lower() for part in text.split("+")} - {"none"}
    unknown_shifts = requested.difference(map(str.lower, simulator_type.shifts))
    if unknown_shifts:
        choices = ["none", *simulator_type.shifts]
        if len(simulator_type.shifts) > 1:
            choices.append("several joined by +")
        raise unknown_name_error("shift", min(unknown_shifts), choices)
    return tuple(name for name in simulator_type.shifts if name.lower() in requested)
