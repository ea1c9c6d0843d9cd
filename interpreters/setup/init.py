"""Writes a rig file to fill in."""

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


def write_rig_file(kind: str, out: Path) -> None:
    if (found := RIGS.get(kind.strip().lower())) is None:
        raise unknown("kind of rig", kind, RIGS)
    if out.exists():
        raise ShowHarnessError(f"{out} exists already. Choose another --out, or delete it.")
    make, arms = found
    tables = [
        _template("head"),
        *(_template(make, name=name) for name in arms),
        _template("scene"),
        *(_template("wrist", name=camera) for camera in arms.values()),
        _template("limits", min_radius=MIN_RADIUS[make]),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(tables), encoding="utf-8")


def _template(file: str, **fields: object) -> str:
    return (TEMPLATES / f"{file}.txt").read_text(encoding="utf-8").format(**fields)
