"""Reads other tools' files, even after they were copied between operating systems.

Names and JSON keys may be in any letter case, and paths may use either kind of slash.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from showharness.data.pictures import LazyFiles, PictureFiles
from showharness.errors import ShowHarnessError, describe_os_error, one_line
from showharness.files import require_not_lfs_pointer
from showharness.text import read_text

T = TypeVar("T")
MAX_JSON_BYTES = 1_000_000_000
MAX_PICTURE_BYTES = 50_000_000
SYSTEM_FOLDERS = ("__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found")
"""Folders that operating systems and file servers add. They may hold broken copies of rollouts."""
MALFORMED_ERRORS = (ValueError, TypeError, AttributeError, OverflowError)
"""The errors that can occur when a rollout's JSON holds values of the wrong type or range."""


def walk_folders(root: Path) -> Iterator[Path]:
    """Yield `root` and every folder under it, in sorted order, except hidden and system folders."""
    visited = set()
    for folder, subfolders, _ in os.walk(root, followlinks=True):
        # `os.walk` enters only the folders that are left in the list `subfolders`.
        real_path = os.path.realpath(folder)
        if real_path in visited:  # a symbolic link led back to it
            subfolders.clear()
            continue
        visited.add(real_path)
        subfolders[:] = sorted(
            name for name in subfolders if name[0] != "." and name.lower() not in SYSTEM_FOLDERS
        )
        yield Path(folder)


def find_entry(folder: Path, name: str) -> Path:
    """Return the path of `name` in the folder, ignoring letter case. The path may not exist."""
    exact = folder / name
    if exact.exists() or not folder.is_dir():
        return exact
    matches = (path for path in folder.iterdir() if path.name.lower() == name.lower())
    return next(matches, exact)


def resolve_picture(folder: Path, relative_path: str) -> Path:
    """Return the full path of a picture that a row names, and refuse one outside the folder."""
    relative = PureWindowsPath(relative_path.strip())  # this type accepts both kinds of slash
    if relative.anchor or ".." in relative.parts:
        raise ShowHarnessError(
            f"The picture {relative_path!r} is outside the folder. Move it in, and fix its path."
        )
    path = folder
    for part in relative.parts:
        path = find_entry(path, part)
    return path


def open_pictures(paths: Mapping[str, Path]) -> PictureFiles:
    """Check that one step's picture files are there. Each is read only when it is used."""
    for path in paths.values():
        if not path.is_file() or path.stat().st_size > MAX_PICTURE_BYTES:
            raise ShowHarnessError(f"The picture {path} is missing, or over 50 MB. Copy it again.")
        require_not_lfs_pointer(path)
    return LazyFiles(paths, lambda camera: _read_picture(paths[camera]))


def load_json(path: Path) -> Any:
    """Parse a JSON file, and convert all its keys to lower case."""
    require_not_lfs_pointer(path)
    return _parse_json(read_text(path, MAX_JSON_BYTES), path.name)


def load_json_lines(path: Path, convert: Callable[[Any], T]) -> list[T]:
    """Return `convert` of each line's JSON value, whose keys are in lower case."""
    require_not_lfs_pointer(path)
    values = []
    for number, line in enumerate(read_text(path, MAX_JSON_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        location = f"Line {number} of {path.name}"
        value = _parse_json(line, location)
        try:
            values.append(convert(value))
        except ShowHarnessError as error:
            raise ShowHarnessError(f"{location}: {error}") from error
        except (KeyError, *MALFORMED_ERRORS) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
            raise ShowHarnessError(f"{location} is malformed: {cause}. Fix it.") from error
    return values


def _read_picture(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ShowHarnessError(describe_os_error(error)) from error


def _parse_json(text: str, location: str) -> Any:
    try:
        return json.loads(text, object_hook=_with_lower_case_keys)
    except (ValueError, RecursionError) as error:
        raise ShowHarnessError(f"{location} is not JSON: {error}. Fix or remove it.") from error


def _with_lower_case_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}
