"""The measurements of `rig calibrate`, which are stored in a folder beside the rig file."""

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import TypeAdapter, model_validator

from showharness.config import Point, StrictConfig
from showharness.errors import ShowHarnessError
from showharness.files import atomic_write, read_json, write_text_atomically
from showharness.interpreters.arms import Frames
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig.camera_geometry import CameraGeometry
from showharness.types import Picture

CALIBRATION_FILE = "calibration.json"
Mark = tuple[float, float]
"""The x and y of a mark on the table, in metres, in one arm's frame."""


class ArmCalibration(StrictConfig):
    """The measurements of one arm, in metres and radians, in the frame of that arm's base.

    A field that is None has not been measured yet.
    """

    tool: tuple[Point, float]
    """The rig file's `tool_offset` and `finger_reach` at the time of the calibration."""
    model: str | None = None
    """The rig file's `model` at that time, which is empty if the driver has no such key."""
    identity: str | None = None
    """The identifier that the driver reported. It shows if the arm at an address has changed."""
    park: tuple[float, ...] | None = None
    """The joint angles at which the arm waits between uses."""
    table_z: float | None = None
    """The height of the table, measured from the arm's base."""
    marks: tuple[Mark, Mark] | None = None
    """Two points on the table that both arms of a pair have visited. They locate the two bases."""
    workspace: Workspace | None = None
    """The box that the fingertips must stay in. Its z is measured from the table."""
    home: tuple[float, ...] | None = None
    """The joint angles at which episodes start."""
    heading: float | None = None
    """The direction in which the scene camera looks, as an angle about z from the base's x axis."""
    cameras: dict[str, CameraGeometry] = {}  # noqa: RUF012 - pydantic copies it
    """The geometry of each camera that `rig calibrate --geometry` has measured with this arm."""

    def missing_measurements(self, paired: bool, cameras: bool) -> list[str]:
        """Return the names, as shown to the user, of the measurements that are still needed.

        Args:
            paired: Whether the rig has two arms. Only then are the marks needed.
            cameras: Whether the cameras will be used. Only then is the heading needed.
        """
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
        """Return the 4x4 transform from this arm's frame to the frame that both arms share.

        The shared frame has its origin at the first mark, and its x axis points to the second.
        """
        assert self.marks
        (x, y), (second_x, second_y) = self.marks
        angle = math.atan2(second_y - y, second_x - x)
        shared_to_arm = np.eye(4)
        shared_to_arm[:2, :2] = [
            [math.cos(angle), -math.sin(angle)],
            [math.sin(angle), math.cos(angle)],
        ]
        shared_to_arm[:2, 3] = x, y
        return np.linalg.inv(shared_to_arm).astype(float)


class Calibration(StrictConfig):
    """The contents of the calibration file: the measurements of each arm, by its name."""

    version: Literal[3] = 3
    arms: dict[str, ArmCalibration] = {}  # noqa: RUF012 - pydantic copies it

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_version(cls, file: Any) -> Any:
        """Upgrade a file of version 2, which has no `cameras`, or of version 1.

        Version 1 also has no `model` and no `identity`. Its `parked_points` are dropped, because
        they can be computed from `park`.
        """
        if not (isinstance(file, dict) and file.get("version") in (1, 2)):
            return file
        arms = file.get("arms")
        if file["version"] == 1 and isinstance(arms, dict):
            for arm in arms.values():
                if isinstance(arm, dict):
                    arm.pop("parked_points", None)
        return file | {"version": 3}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the calibration in a folder. It is empty if there is no file yet."""
        if not (folder / CALIBRATION_FILE).exists():
            return cls()
        fix = "Delete it and run `showharness rig calibrate`"
        return read_json(TypeAdapter(cls), folder / CALIBRATION_FILE, fix)

    def write(self, folder: Path) -> None:
        """Write the calibration file into a folder."""
        write_text_atomically(folder / CALIBRATION_FILE, self.model_dump_json(indent=2))


def read_picture(path: Path) -> Picture:
    """Read a picture that a camera took at calibration, as RGB."""
    try:
        return np.array(Image.open(path).convert("RGB"))
    except OSError as error:
        raise ShowHarnessError(
            f"Cannot read {path}. Run `showharness rig calibrate --cameras`."
        ) from error


def write_picture(path: Path, picture: Picture) -> Path:
    """Save a picture, creating its folder if necessary, and return the path."""
    with atomic_write(path) as file:
        Image.fromarray(picture).save(file, "PNG")
    return path
