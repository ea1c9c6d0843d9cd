"""Reads other tools' files as people save them: in any letter case, and among litter."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from showharness.data.schema import Header, Step
from showharness.errors import ShowHarnessError
from showharness.text import read_text

MAX_JSON_BYTES, MAX_PICTURE_BYTES = 1_000_000_000, 50_000_000
LITTER = ("__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found")


@dataclass(frozen=True)
class Draft:
    """An episode that is ready to be written. The same source always gives the same id."""

    id: str
    header: Header
    steps: list[Step]
    table_z: float | None = None
    """The table's height, if the source recorded it."""


@dataclass(frozen=True)
class Found:
    """A rollout that is yet to be read."""

    folder: Path
    read: Callable[[], Draft]
    robot: str = ""


class Unusable(ShowHarnessError):
    """A rollout whose tokens cannot be made into units. It has an id all the same."""

    def __init__(self, cause: ShowHarnessError, episode: str) -> None:
        super().__init__(str(cause))
        self.episode = episode


def folders(root: Path) -> Iterator[Path]:
    """`root` and every folder under it, in order, but for hidden ones and litter."""
    visited = set()
    for folder, inner, _ in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name[0] != "." and name.lower() not in LITTER)
        yield Path(folder)


def child(folder: Path, name: str) -> Path:
    """The entry of that name in any letter case. It may not exist."""
    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return next((p for p in folder.iterdir() if p.name.lower() == name.lower()), folder / name)


def inside(folder: Path, relative: str) -> Path:
    """The file that a row names, with either kind of slash."""
    path = PureWindowsPath(relative.strip())
    if path.anchor or ".." in path.parts:
        raise ShowHarnessError(f"The picture {relative!r} is outside the folder. Move it in.")
    for part in path.parts:
        folder = child(folder, part)
    return folder


def read_picture(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_PICTURE_BYTES:
        raise ShowHarnessError(f"The picture {path} is missing, or over 50 MB. Copy it again.")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    return _parse(read_text(path, MAX_JSON_BYTES), path.name)


def read_lines(path: Path) -> list[Any]:
    lines = enumerate(read_text(path, MAX_JSON_BYTES).split("\n"), 1)
    return [_parse(line, f"Line {n} of {path.name}") for n, line in lines if line.strip()]


def _parse(text: str, where: str) -> Any:
    try:
        return json.loads(text, object_hook=lambda o: {k.strip().lower(): v for k, v in o.items()})
    except (ValueError, RecursionError) as error:
        raise ShowHarnessError(f"{where} is not JSON: {error}. Mend or remove it.") from error
