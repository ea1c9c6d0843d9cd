"""What `rig calibrate` measured. It lives in a folder beside the rig file."""

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import TypeAdapter, model_validator

from showharness.errors import ShowHarnessError
from showharness.files import read_file, write_file
from showharness.interpreters.arms import Frames
from showharness.interpreters.limits import Workspace
from showharness.tables import Point, Table
from showharness.types import Picture

FILE = "calibration.json"
Mark = tuple[float, float]


class ArmCalibration(Table):
    """In metres and radians, in the arm's own frame. What is None has not been measured yet."""

    tool: tuple[Point, float]
    """The tool offset and the fingers' reach with which the rest was measured."""
    model: str | None = None
    """The rig file's `model` at that time, which is empty if the driver has no such key."""
    identity: str | None = None
    """What the driver reported, by which this arm is told from another at the same address."""
    park: tuple[float, ...] | None = None
    table_z: float | None = None
    """From the base."""
    marks: tuple[Mark, Mark] | None = None
    """Two points on the table, which both arms of a pair have touched."""
    workspace: Workspace | None = None
    """For the fingertips, with z from the table."""
    home: tuple[float, ...] | None = None
    heading: float | None = None
    """Where the reference camera looks: about z, from the base's x axis."""

    def missing(self, paired: bool, cameras: bool) -> list[str]:
        names = {
            "park": "park pose",
            "table_z": "table height",
            "marks": "base position" if paired else "",
            "workspace": "workspace",
            "home": "home pose",
            "heading": "directions" if cameras else "",
        }
        return [name for field, name in names.items() if name and getattr(self, field) is None]

    def placement(self) -> Frames:
        """From this arm's frame to the pair's, whose x runs from the first mark to the second."""
        assert self.marks
        (x, y), (far_x, far_y) = self.marks
        angle = math.atan2(far_y - y, far_x - x)
        shared = np.eye(4)
        shared[:2, :2] = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        shared[:2, 3] = x, y
        return np.linalg.inv(shared).astype(float)


class Calibration(Table):
    version: Literal[2] = 2
    arms: dict[str, ArmCalibration] = {}  # noqa: RUF012 - pydantic copies it

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, file: Any) -> Any:
        """It has no model and no identity. Its `parked_points` follow from `park`."""
        if not (isinstance(file, dict) and file.get("version") == 1):
            return file
        for arm in arms.values() if isinstance(arms := file.get("arms"), dict) else ():
            if isinstance(arm, dict):
                arm.pop("parked_points", None)
        return file | {"version": 2}

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            return cls()
        fix = "Delete it and run `showharness rig calibrate`"
        return read_file(TypeAdapter(cls), folder / FILE, fix)

    def write(self, folder: Path) -> None:
        write_file(folder / FILE, self.model_dump_json(indent=2))


def read_picture(path: Path) -> Picture:
    try:
        return np.array(Image.open(path).convert("RGB"))
    except OSError as error:
        raise ShowHarnessError(
            f"Cannot read {path}. Run `showharness rig calibrate --cameras`."
        ) from error


def write_picture(path: Path, picture: Picture) -> Path:
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(picture).save(path)
    return path
