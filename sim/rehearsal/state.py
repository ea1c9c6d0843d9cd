"""The two JSON files that keep a rehearsal's world from one showharness command to the next.

A rehearsal is a simulated rig on which you practise the commands for real hardware.
"""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import TypeAdapter

from showharness.config import StrictConfig
from showharness.files import read_json, write_text_atomically


class StateFile(StrictConfig):
    """A JSON file in the world's folder, with the file name `NAME`."""

    NAME: ClassVar[str]
    version: Literal[1] = 1

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read the file in `folder`, or return None if there is none."""
        path = folder / cls.NAME
        return read_json(TypeAdapter(cls), path, "Delete it") if path.exists() else None

    def write(self, folder: Path) -> None:
        """Write the file in `folder`, atomically."""
        write_text_atomically(folder / self.NAME, self.model_dump_json())


class ArmPosture(StrictConfig):
    """The saved state of one arm."""

    joints: tuple[float, ...]
    """The measured joint angles, in radians."""
    width: float
    """The measured distance between the fingers, in metres."""
    grip: float
    """The width that the fingers were told to reach, in metres."""


class ArmsFile(StateFile):
    """The posture of each arm."""

    NAME = "arms.json"
    arms: dict[str, ArmPosture]


class TableFile(StateFile):
    """Where the loose items lie. A user deletes this file to put them back at the start."""

    NAME = "table.json"
    items: dict[str, tuple[float, float, float, float, float, float, float]]
    """Each item's pose in the world frame: x, y, z in metres, and then a quaternion w, x, y, z."""
