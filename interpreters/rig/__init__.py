"""Opens the rig that `--rig` names. A rig is a set of arms and cameras, real or simulated."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from showharness.config import parse_toml
from showharness.entry_points import find_entry_points
from showharness.errors import ShowHarnessError, one_line, unknown_name_error
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.rig.real_spec import RealRigSpec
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

    Args:
        rig: The name of a simulator, such as `sim-franka`, or the path of a rig's TOML file.
        task: In simulation, a task's name or file. On a real rig, the instruction itself.
        arm: `left` or `right`, to use only one arm of a real rig that has two.
        dry_run: If true, real arms are read but never commanded. They move only in memory.
        shift: A variation of a simulated scene, such as `lighting`.
    """
    spec = read_rig(rig, arm)
    if spec is None:
        return open_simulated(rig, str(task), shift)
    if shift.strip().lower() != "none":
        raise ShowHarnessError("--shift is for simulated rigs. Change a real scene by hand.")
    instruction = clean_task(str(task))
    if not instruction:
        raise ShowHarnessError("The task is empty. On a real rig, it is the instruction itself.")
    real_rig = RealRig(spec, instruction, dry_run)
    if refusal := real_rig.find_limit_violation():
        real_rig.close()
        raise ShowHarnessError(f"The rig's {refusal.reason}.")
    return real_rig


def open_simulated(rig: str | Path, task: str, shift: str = "none") -> SimulatedRig:
    """Open a rig that is known to be simulated."""
    with ExitStack() as stack:
        simulator = open_simulator(rig, task, shift)
        stack.callback(simulator.close)
        simulated_rig = SimulatedRig(simulator)
        stack.pop_all()  # the rig was built, so it closes the simulator from here on
    return simulated_rig


def read_rig(rig: str | Path, arm: str | None = None) -> RealRigSpec | None:
    """Return the description of a real rig, or None if the rig is simulated."""
    spec = None if simulator_name(rig) else _read_file(rig)
    if arm is None:
        return spec
    if spec is None or len(spec.arms) != 2:
        raise ShowHarnessError("--arm is for a real rig of two arms. Leave it out.")
    side = arm.strip().lower()
    if side not in spec.arms:
        raise unknown_name_error("arm", arm, spec.arms)
    return spec.with_only_arm(side)


def is_real(rig: str | Path, arm: str | None = None) -> bool:
    """Return whether `rig` is the file of a real rig. This connects to nothing."""
    return read_rig(rig, arm) is not None


def require_simulated(rig: str | Path, command: str, fix: str) -> None:
    """Raise an error if the rig is real. The message names `command` and ends with `fix`."""
    if is_real(rig):
        raise ShowHarnessError(f"`{command}` is for simulated rigs, and {rig} is real. {fix}")


def _read_file(rig: str | Path) -> RealRigSpec | None:
    path = Path(rig).expanduser()
    if not path.is_file():
        raise unknown_name_error(
            "rig", str(rig), [*find_entry_points("simulators"), "the path of a TOML file"]
        )
    try:
        document = parse_toml(read_text(path))
        return None if _is_simulated(document) else RealRigSpec.parse(path, document)
    except ValueError as error:
        raise ShowHarnessError(
            f"The rig file {path} is not valid: {one_line(error)}. "
            "`showharness rig init` writes an example file for a real rig, with a note on each "
            "key. The file of a simulated rig needs a [scene_camera] section, or a `base` in "
            "each [arms.NAME] section."
        ) from error


def _is_simulated(document: dict[str, Any]) -> bool:
    """Return whether a rig file has a key that only a simulated rig has."""
    arms = document.get("arms")
    sections = arms.values() if isinstance(arms, dict) else ()
    has_base = any(isinstance(section, dict) and "base" in section for section in sections)
    return "scene_camera" in document or has_base
