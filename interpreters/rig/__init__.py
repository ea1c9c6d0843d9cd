"""Opens the rig that `--rig` names."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showharness.errors import ShowHarnessError, reason, unknown
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.text import clean_task, read_text

if TYPE_CHECKING:  # the simulator is imported only for its own rigs, as it needs a renderer
    from showharness.interpreters.sim.spec import SimSpec

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "builtin").glob("*.toml"))}

__all__ = ["Rig", "is_real", "open_rig", "read_rig", "require_simulated"]


def open_rig(
    rig: str | Path, task: str, arm: str | None = None, dry_run: bool = False, shift: str = "none"
) -> Rig:
    """Open a built-in rig or a rig file, set up for a task. Nothing moves.

    `arm` takes one real arm of two. In a `dry_run`, real arms move only in memory. A `shift`,
    such as `lighting`, varies a simulated scene.
    """
    if not isinstance(spec := read_rig(rig, arm), RealSpec):
        from showharness.interpreters.rig.simulated import SimRig

        return SimRig(spec, task.strip().lower(), shift)
    if shift != "none":
        raise ShowHarnessError("--shift is for simulated rigs. Change a real scene by hand.")
    if not (instruction := clean_task(task)):
        raise ShowHarnessError("The task is empty. On a real rig, it is the instruction itself.")
    opened = RealRig(spec, instruction, dry_run)
    if refusal := opened.outside():
        opened.close()
        raise ShowHarnessError(f"The rig's {refusal.reason}.")
    return opened


def read_rig(rig: str | Path, arm: str | None = None) -> "SimSpec | RealSpec":
    path = BUILT_IN.get(str(rig).strip().lower(), Path(rig).expanduser())
    if not path.is_file():
        raise unknown("rig", str(rig), [*BUILT_IN, "the path of a TOML file"])
    try:
        spec = _parse(path, tomllib.loads(read_text(path)))
    except ValueError as error:
        raise ShowHarnessError(
            f"The rig file {path} is not valid: {reason(error)}. "
            "docs/rigs.md has the keys of a real rig, and docs/simulation.md of a simulated one."
        ) from error
    if arm is None:
        return spec
    if not isinstance(spec, RealSpec) or len(spec.arms) != 2:
        raise ShowHarnessError("--arm is for a real rig of two arms. Leave it out.")
    if (side := arm.strip().lower()) not in spec.arms:
        raise unknown("arm", arm, spec.arms)
    return spec.only(side)


def is_real(rig: str | Path, arm: str | None = None) -> bool:
    return isinstance(read_rig(rig, arm), RealSpec)


def require_simulated(rig: str | Path, command: str, mend: str) -> None:
    if is_real(rig):
        raise ShowHarnessError(f"`{command}` is for simulated rigs, and {rig} is real. {mend}")


def _parse(path: Path, document: dict[str, Any]) -> "SimSpec | RealSpec":
    """Only a simulated rig has a `[scene_camera]`, or arms that stand at a `base`."""
    arms = document.get("arms")
    tables = arms.values() if isinstance(arms, dict) else ()
    if "scene_camera" not in document and not any(
        isinstance(t, dict) and "base" in t for t in tables
    ):
        return RealSpec.parse(path, document)
    from showharness.interpreters.sim.spec import SimSpec

    return SimSpec.model_validate(document).with_models_in(path.parent)
