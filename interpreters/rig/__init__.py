"""Opens the rig that `--rig` names."""

import tomllib
from pathlib import Path

from showharness.errors import ShowHarnessError, reason, unknown
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.simulated import SimRig
from showharness.interpreters.sim.scene import BUILT_IN_ARMS
from showharness.interpreters.sim.spec import SimSpec

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "builtin").glob("*.toml"))}

__all__ = ["Rig", "SimRig", "open_rig", "read_rig"]


def open_rig(rig: str | Path, task: str) -> Rig:
    """Open a built-in rig or a rig file, set up for a task."""
    return SimRig(read_rig(rig), task.strip().lower())


def read_rig(rig: str | Path) -> SimSpec:
    path = BUILT_IN.get(str(rig).strip().lower(), Path(rig).expanduser())
    if not path.is_file():
        raise unknown("rig", str(rig), [*BUILT_IN, "the path of a TOML file"])
    try:
        spec = SimSpec.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise ShowHarnessError(
            f"The rig file {path} is not valid: {reason(error)}. "
            "It must be TOML in UTF-8, as in docs/simulation.md."
        ) from error
    arms = {
        name: arm.model_copy(update={"model": _model(arm.model, path.parent)})
        for name, arm in spec.arms.items()
    }
    return spec.model_copy(update={"arms": arms})


def _model(name: str, folder: Path) -> str:
    built_in = name.strip().lower()
    return built_in if built_in in BUILT_IN_ARMS else str(folder / Path(name).expanduser())
