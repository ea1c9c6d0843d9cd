"""Reads and writes run files. A *run file* holds a command's flags as TOML, for `--config`."""

from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import tomli_w

from showharness.config import parse_toml
from showharness.errors import ShowHarnessError, one_line
from showharness.hub import is_hub_id
from showharness.text import read_text

HEADING = "# showharness wrote this file."
NEVER_WRITTEN = ("config", "out", "overwrite", "resume", "json")
"""The flags that a written file leaves out, so that a repeat cannot touch the original output."""
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a text in quotes",
    Path: "a path in quotes",
}


def read_run_file(path: Path, command: str, flags: type) -> dict[str, Any]:
    """Return a file's values, by the names of the fields of the command's dataclass `flags`."""
    try:
        document = parse_toml(read_text(path))
        document.pop("version", None)
        if (written_for := document.pop("command", command)) != command:
            raise ValueError(f"its command is {written_for!r}. Give a file for `{command}`")
        return _read_values(document, flag_types(flags))
    except ValueError as error:
        raise ShowHarnessError(
            f"`{command}` cannot use the run file {path}: {one_line(error)}."
        ) from error


def format_run_file(command: str, values: Mapping[str, Any]) -> str:
    """Return the text of a run file. A value of None is left out, and a `Path` is made absolute."""
    table = {
        name.replace("_", "-"): _to_toml(value)
        for name, value in values.items()
        if value is not None and name not in NEVER_WRITTEN
    }
    body = tomli_w.dumps({"version": 1, "command": command} | table)
    repeat = f"# To repeat the run: showharness {command} --config THIS_FILE --out NEW_FOLDER"
    # TOML cannot hold a file name that is not UTF-8, and such a name must not stop the run.
    return f"{HEADING}\n{repeat}\n{body}".encode(errors="replace").decode()


def require_replaceable_run_file(file: Path) -> None:
    """Refuse to go on if the user wrote the file that a run would replace with its own."""
    if file.is_file() and not file.read_bytes().startswith(HEADING.encode()):
        raise ShowHarnessError(
            f"The run would replace your {file} with its own. Rename yours, or choose another "
            "--out."
        )


def absolute_path(path: str | Path) -> str:
    """Return a path that works from any folder. It keeps its last part, which reports may show."""
    path = Path(path).expanduser()
    return str(path.parent.resolve() / path.name)


def flag_types(flags: type) -> dict[str, Any]:
    """Return the type of each flag that a run file can set, without None."""
    types = {}
    hints = get_type_hints(flags)
    for flag in fields(flags):
        hint = hints[flag.name]
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        types[flag.name] = [option for option in options if option is not NoneType][-1]
    types.pop("config", None)
    return types


def _read_values(document: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in document.items():
        if isinstance(value, dict):
            raise ValueError(f"a run file has no sections. Remove the line [{key}]")
        name = key.replace("-", "_")
        is_negated = name not in types and types.get(name.removeprefix("no_")) is bool
        name = name.removeprefix("no_") if is_negated else name
        if name not in types:
            similar = get_close_matches(name.lower(), types, n=1)
            fix = f"Write {similar[0].replace('_', '-')}" if similar else "--help lists the flags"
            raise ValueError(f"there is no key {key!r}. {fix}")
        if name in values:
            raise ValueError(f"{key} is there in two spellings. Remove one")
        value = _from_toml(key, value, types[name])
        values[name] = not value if is_negated else value
    return values


def _from_toml(key: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_from_toml(key, item, get_args(kind)[0]) for item in items)
    if get_origin(kind) is Literal:
        is_valid = value in get_args(kind)
        expected = " or ".join(f'"{choice}"' for choice in get_args(kind))
    else:
        is_valid = type(value) in {Path: (str,), float: (int, float)}.get(kind, (kind,))
        expected = TYPE_NAMES[kind]
    if not is_valid or "\0" in str(value) or (kind is Path and not value):
        raise ValueError(f"{key} must be {expected}, not {value!r:.50}")
    return Path(value).expanduser() if kind is Path else value


def _to_toml(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_toml(item) for item in value]
    if isinstance(value, Path):
        return value.as_posix() if is_hub_id(value) else absolute_path(value)
    return value
