"""`rig init`: writes a rig file to fill in, or a complete one for a simulated rehearsal.

In a *rehearsal*, simulated arms and cameras run under the limits and commands of a real rig.
"""

import json
from pathlib import Path

from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.files import write_text_atomically

TEMPLATES = Path(__file__).parent / "templates"
RIG_KINDS = {
    "franka": ("franka", {"arm": "wrist"}),
    "piper": ("piper", {"arm": "wrist"}),
    "piper-dual": ("piper", {"left": "wrist_left", "right": "wrist_right"}),
}
"""For each kind of rig: the make of its arms, and the name of each arm's wrist camera."""
MIN_RADIUS_M = {"franka": 0.25, "piper": 0.12}
"""For each make of arm, the least distance from the base's axis to the tool point, in metres."""


def write_rig_file(kind: str, out: Path, rehearsal: bool = False) -> None:
    """Write a new rig file. With `rehearsal`, it names simulated arms and cameras."""
    rig_kind = kind.strip().lower()
    if rig_kind not in RIG_KINDS:
        raise unknown_name_error("kind of rig", kind, RIG_KINDS)
    if out.exists():
        raise ShowHarnessError(f"{out} exists already. Choose another --out, or delete it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    sections = (
        _rehearsal_sections(rig_kind, _create_world_folder(out))
        if rehearsal
        else _real_sections(rig_kind)
    )
    make, _ = RIG_KINDS[rig_kind]
    limits = _fill_template("limits", min_radius=MIN_RADIUS_M[make])
    write_text_atomically(out, "\n".join([*sections, limits]))


def _real_sections(kind: str) -> list[str]:
    make, arms = RIG_KINDS[kind]
    return [
        _fill_template("head"),
        *(_fill_template(make, name=name) for name in arms),
        _fill_template("scene"),
        *(_fill_template("wrist", name=camera) for camera in arms.values()),
    ]


def _rehearsal_sections(kind: str, world: Path) -> list[str]:
    def section(file: str, name: str) -> str:
        # A JSON string is also a valid TOML string, so this quotes the path.
        path = json.dumps(str(world / name), ensure_ascii=False)
        return _fill_template(file, name=name, kind=kind, path=path)

    _, arms = RIG_KINDS[kind]
    return [
        _fill_template("rehearsal-head"),
        *(section("rehearsal-arm", name) for name in arms),
        *(section("rehearsal-camera", name) for name in ("scene", *arms.values())),
    ]


def _create_world_folder(out: Path) -> Path:
    """Create an empty folder beside the rig file, for the state of the rehearsal.

    An existing folder is never reused, because it may belong to a rig file that was renamed.
    """
    folder = out.resolve().with_name(f"{out.stem}.world")
    number = 1
    while folder.exists():
        number += 1
        folder = folder.with_name(f"{out.stem}-{number}.world")
    folder.mkdir()
    return folder


def _fill_template(file: str, **fields: object) -> str:
    return (TEMPLATES / f"{file}.txt").read_text(encoding="utf-8").format(**fields)
