"""The key map. Keys go by position, and are named as on a US keyboard."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Any

import pygame

from showharness.errors import ShowHarnessError, reason, unknown
from showharness.text import read_text
from showharness.units import Unit


@dataclass(frozen=True)
class Steer:
    arm: int
    unit: Unit
    """`GRASP`'s key releases a closed gripper."""


class Command(StrEnum):
    SAVE = "save"
    UNDO = "undo"
    DISCARD = "discard"
    FREE = "free"
    HOME = "home"
    POLICY = "policy"
    FINE = "fine"
    NORMAL = "normal"
    COARSE = "coarse"
    TASK = "task"
    SUBTASK = "subtask"
    PREVIOUS_TASK = "previous_task"
    NEXT_TASK = "next_task"
    STOP = "stop"
    RECOVER = "recover"
    HELP = "help"
    QUIT = "quit"


Binding = Steer | Command
KeyMap = Mapping[Binding, str]

STEERING = {
    Unit.MV_FWD: ("W", "I"),
    Unit.MV_BACK: ("S", "K"),
    Unit.MV_LEFT: ("A", "J"),
    Unit.MV_RIGHT: ("D", "L"),
    Unit.MV_UP: ("R", "U"),
    Unit.MV_DOWN: ("F", "H"),
    Unit.RT_YAW_CCW: ("Z", "N"),
    Unit.RT_YAW_CW: ("X", "M"),
    Unit.RT_ROLL_LEFT: ("Q", ","),
    Unit.RT_ROLL_RIGHT: ("E", "."),
    Unit.RT_PITCH_FWD: ("T", "O"),
    Unit.RT_PITCH_BACK: ("G", ";"),
    Unit.GRASP: ("Space", "RShift"),
}
"""For the only or the left arm, then for the right."""
COMMANDS = {
    Command.SAVE: "Enter",
    Command.UNDO: "Backspace",
    Command.DISCARD: "Delete",
    Command.FREE: "Tab",
    Command.HOME: "Home",
    Command.POLICY: "P",
    Command.FINE: "1",
    Command.NORMAL: "2",
    Command.COARSE: "3",
    Command.TASK: "F2",
    Command.SUBTASK: "F3",
    Command.PREVIOUS_TASK: "PageUp",
    Command.NEXT_TASK: "PageDown",
    Command.STOP: "End",
    Command.RECOVER: "F5",
    Command.HELP: "F1",
    Command.QUIT: "Esc",
}
_SDL_NAMES = {
    "enter": "return",
    "esc": "escape",
    "del": "delete",
    "leftshift": "lshift",
    "rightshift": "rshift",
    ",": "comma",
    ".": "period",
    ";": "semicolon",
    "/": "slash",
    "'": "apostrophe",
    "[": "leftbracket",
    "]": "rightbracket",
    "-": "minus",
    "=": "equals",
    "`": "grave",
    "\\": "backslash",
}
_SCANCODES: dict[str, int] = {
    name.removeprefix("KSCAN_").lower().replace("_", ""): code
    for name, code in vars(pygame).items()
    if name.startswith("KSCAN_")
}


def scancode(key: str) -> int:
    name = "".join(key.lower().replace("_", "").replace("keypad", "kp").split())
    if name.endswith(("ctrl", "alt", "gui")):
        raise ShowHarnessError(f"{key} is left to the desktop's shortcuts. Choose another key.")
    if (name := _SDL_NAMES.get(name, name)) not in _SCANCODES:
        near = get_close_matches(name, _SCANCODES) or ["W", "Up", "Space", "F6", "KP_8"]
        raise ShowHarnessError(f"No key is named {key!r}. Try one such as: {', '.join(near)}.")
    return _SCANCODES[name]


def key_map(arms: int, file: Path | None = None) -> KeyMap:
    """The default keys, with the changes in a TOML file."""
    keys: dict[Binding, str] = {
        Steer(arm, unit): names[arm] for arm in range(2) for unit, names in STEERING.items()
    }
    keys.update(COMMANDS.items())
    try:
        keys |= _changes(tomllib.loads(read_text(file))) if file else {}
        keys = {b: key for b, key in keys.items() if isinstance(b, Command) or b.arm < arms}
        _require_distinct(keys)
    except tomllib.TOMLDecodeError as error:
        raise ShowHarnessError(
            f'The key map {file} is not TOML: {reason(error)}. Write lines such as MV_FWD = "Up".'
        ) from error
    except ShowHarnessError as error:
        raise ShowHarnessError(f"In the key map: {error}") from error
    return keys


def _changes(document: dict[str, Any]) -> dict[Binding, str]:
    tables: dict[str, dict[str, Binding]] = {
        "left": {unit.lower(): Steer(0, unit) for unit in STEERING},
        "right": {unit.lower(): Steer(1, unit) for unit in STEERING},
        "commands": {command.value: command for command in Command},
    }
    document = {name.strip().lower(): value for name, value in document.items()}
    if document.pop("version", 1) != 1:
        raise ShowHarnessError("The version must be 1. If a later showharness wrote it, upgrade.")
    changes = {}
    for table, lines in document.items():
        if table not in tables or not isinstance(lines, dict):
            raise unknown("table", table, (f"[{name}]" for name in tables))
        for name, key in lines.items():
            if (binding := tables[table].get(name.strip().lower())) is None:
                raise unknown(f"entry of [{table}]", name, tables[table])
            changes[binding] = str(key).strip()
    return changes


def _require_distinct(keys: KeyMap) -> None:
    owners: dict[int, Binding] = {}
    for binding, key in keys.items():
        if (owner := owners.setdefault(scancode(key), binding)) != binding:
            raise ShowHarnessError(
                f"{key} would be both {_name(owner)} and {_name(binding)}. Give one another key."
            )


def _name(binding: Binding) -> str:
    if isinstance(binding, Command):
        return f"[commands] {binding}"
    return f"[{('left', 'right')[binding.arm]}] {binding.unit}"
