"""Writes a rig file to fill in, or a rehearsal's, which is complete."""

import json
from itertools import count
from pathlib import Path

from showharness.errors import ShowHarnessError, unknown

TEMPLATES = Path(__file__).parent / "templates"
RIGS = {
    "franka": ("franka", {"arm": "wrist"}),
    "piper": ("piper", {"arm": "wrist"}),
    "piper-dual": ("piper", {"left": "wrist_left", "right": "wrist_right"}),
}
"""Each kind's make of arm, and each arm's wrist camera."""
MIN_RADIUS = {"franka": 0.25, "piper": 0.12}


def write_rig_file(kind: str, out: Path, rehearsal: bool = False) -> None:
    if (known := kind.strip().lower()) not in RIGS:
        raise unknown("kind of rig", kind, RIGS)
    if out.exists():
        raise ShowHarnessError(f"{out} exists already. Choose another --out, or delete it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    tables = _rehearsal_tables(known, _new_world(out)) if rehearsal else _real_tables(known)
    limits = _template("limits", min_radius=MIN_RADIUS[RIGS[known][0]])
    out.write_text("\n".join([*tables, limits]), encoding="utf-8")


def _real_tables(kind: str) -> list[str]:
    make, arms = RIGS[kind]
    return [
        _template("head"),
        *(_template(make, name=name) for name in arms),
        _template("scene"),
        *(_template("wrist", name=camera) for camera in arms.values()),
    ]


def _rehearsal_tables(kind: str, world: Path) -> list[str]:
    def table(file: str, name: str) -> str:
        path = json.dumps(str(world / name), ensure_ascii=False)  # a TOML string too
        return _template(file, name=name, kind=kind, path=path)

    _, arms = RIGS[kind]
    return [
        _template("rehearsal-head"),
        *(table("rehearsal-arm", name) for name in arms),
        *(table("rehearsal-camera", name) for name in ("scene", *arms.values())),
    ]


def _new_world(out: Path) -> Path:
    """An empty folder beside the file. One that exists may belong to a file that was renamed."""
    names = (f"{out.stem}{f'-{n}' * (n > 1)}.world" for n in count(1))
    folder = next(path for name in names if not (path := out.resolve().with_name(name)).exists())
    folder.mkdir()
    return folder


def _template(file: str, **fields: object) -> str:
    return (TEMPLATES / f"{file}.txt").read_text(encoding="utf-8").format(**fields)
