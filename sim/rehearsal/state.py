"""The two files that keep a rehearsal's world from one command to the next."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import TypeAdapter

from showharness.files import read_file, write_file
from showharness.tables import Table


class StateFile(Table):
    NAME: ClassVar[str]
    version: Literal[1] = 1

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / cls.NAME
        return read_file(TypeAdapter(cls), path, "Delete it") if path.exists() else None

    def write(self, folder: Path) -> None:
        write_file(folder / self.NAME, self.model_dump_json())


class Posture(Table):
    """In radians and metres."""

    joints: tuple[float, ...]
    width: float
    grip: float
    """The width that the fingers were told to reach."""


class ArmsFile(StateFile):
    NAME = "arms.json"
    arms: dict[str, Posture]


class TableFile(StateFile):
    NAME = "table.json"
    items: dict[str, tuple[float, float, float, float, float, float, float]]
    """Each item's position, and its quaternion with the scalar first."""
