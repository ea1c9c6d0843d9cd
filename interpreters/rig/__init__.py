"""Opens the rig that `--rig` names."""

import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from showharness.entry_points import installed
from showharness.errors import ShowHarnessError, reason, unknown
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import open_simulator, simulator_name
from showharness.text import clean_task, read_text

__all__ = ["Rig", "is_real", "open_rig", "open_simulated", "read_rig", "require_simulated"]


def open_rig(
    rig: str | Path,
    task: str | Path,
    arm: str | None = None,
    dry_run: bool = False,
    shift: str = "none",
) -> Rig:
    """Open a simulator or a rig file, set up for a task. Nothing moves.

    `arm` takes one real arm of two. In a `dry_run`, real arms move only in memory. A `shift`,
    such as `lighting`, varies a simulated scene.
    """
    if (spec := read_rig(rig, arm)) is None:
        return open_simulated(rig, str(task), shift)
    if shift.strip().lower() != "none":
        raise ShowHarnessError("--shift is for simulated rigs. Change a real scene by hand.")
    if not (instruction := clean_task(str(task))):
        raise ShowHarnessError("The task is empty. On a real rig, it is the instruction itself.")
    opened = RealRig(spec, instruction, dry_run)
    if refusal := opened.outside():
        opened.close()
        raise ShowHarnessError(f"The rig's {refusal.reason}.")
    return opened


def open_simulated(rig: str | Path, task: str, shift: str = "none") -> SimulatedRig:
    """For a rig that is known to be simulated."""
    with ExitStack() as stack:
        simulator = open_simulator(rig, task, shift)
        stack.callback(simulator.close)
        opened = SimulatedRig(simulator)
        stack.pop_all()
    return opened


def read_rig(rig: str | Path, arm: str | None = None) -> RealSpec | None:
    """The description of a real rig, or None for a simulated one."""
    spec = None if simulator_name(rig) else _read_file(rig)
    if arm is None:
        return spec
    if spec is None or len(spec.arms) != 2:
        raise ShowHarnessError("--arm is for a real rig of two arms. Leave it out.")
    if (side := arm.strip().lower()) not in spec.arms:
        raise unknown("arm", arm, spec.arms)
    return spec.only(side)


def is_real(rig: str | Path, arm: str | None = None) -> bool:
    return read_rig(rig, arm) is not None


def require_simulated(rig: str | Path, command: str, mend: str) -> None:
    if is_real(rig):
        raise ShowHarnessError(f"`{command}` is for simulated rigs, and {rig} is real. {mend}")


def _read_file(rig: str | Path) -> RealSpec | None:
    if not (path := Path(rig).expanduser()).is_file():
        raise unknown("rig", str(rig), [*installed("simulators"), "the path of a TOML file"])
    try:
        document = tomllib.loads(read_text(path))
        return None if _is_simulated(document) else RealSpec.parse(path, document)
    except ValueError as error:
        raise ShowHarnessError(
            f"The rig file {path} is not valid: {reason(error)}. "
            "docs/rigs.md has the keys of a real rig, and docs/simulation.md of a simulated one."
        ) from error


def _is_simulated(document: dict[str, Any]) -> bool:
    """Only a simulated rig has a `[scene_camera]`, or arms that stand at a `base`."""
    arms = document.get("arms")
    tables = arms.values() if isinstance(arms, dict) else ()
    return "scene_camera" in document or any(isinstance(t, dict) and "base" in t for t in tables)
