"""The key map: which key moves which arm, and which key gives which command.

A key is identified by its position (its scancode), and has the name that it has on a US keyboard. A
*unit* is one named step of one arm, such as `MV_UP`. SDL is the library under pygame.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Any

import pygame

from showharness.config import parse_toml
from showharness.errors import ShowHarnessError, one_line, unknown_name_error
from showharness.text import read_text
from showharness.units import Unit


@dataclass(frozen=True)
class ActionKey:
    """The meaning of a key that makes one arm execute one unit."""

    arm: int
    """0 for the left or only arm, and 1 for the right arm."""
    unit: Unit
    """`RELEASE` has no key: the key of `GRASP` also opens a closed gripper."""


class KeyCommand(StrEnum):
    """The meaning of a key that is not an `ActionKey`.

    The values are the names in the `[commands]` section of a key map file.
    """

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
    RETRY = "retry"
    STILL = "still"
    NEXT_SUBTASK = "next_subtask"
    OVERLAYS = "overlays"
    POLICY_STEP = "policy_step"


Binding = ActionKey | KeyCommand
KeyMap = Mapping[Binding, str]
"""The name of the key for each action and each command."""

DEFAULT_ACTION_KEYS = {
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
"""For each unit, the key of the left or only arm, then the key of the right arm."""
DEFAULT_COMMAND_KEYS = {
    KeyCommand.SAVE: "Enter",
    KeyCommand.UNDO: "Backspace",
    KeyCommand.DISCARD: "Delete",
    KeyCommand.FREE: "Tab",
    KeyCommand.HOME: "Home",
    KeyCommand.POLICY: "P",
    KeyCommand.FINE: "1",
    KeyCommand.NORMAL: "2",
    KeyCommand.COARSE: "3",
    KeyCommand.TASK: "F2",
    KeyCommand.SUBTASK: "F3",
    KeyCommand.PREVIOUS_TASK: "PageUp",
    KeyCommand.NEXT_TASK: "PageDown",
    KeyCommand.STOP: "End",
    KeyCommand.RECOVER: "F5",
    KeyCommand.HELP: "F1",
    KeyCommand.QUIT: "Esc",
}
OPTIONAL_COMMAND_KEYS = {
    KeyCommand.RETRY: "F4",
    KeyCommand.STILL: "V",
    KeyCommand.NEXT_SUBTASK: "C",
    KeyCommand.OVERLAYS: "B",
    KeyCommand.POLICY_STEP: "Y",
}
"""Each of these commands goes without a key if a key map gives its key to something else."""
STEP_SCALES = {KeyCommand.FINE: 0.5, KeyCommand.NORMAL: 1.0, KeyCommand.COARSE: 2.0}
"""The factor on the step size that each of these commands selects."""
SHIFT_KEYS = (pygame.KSCAN_LSHIFT, pygame.KSCAN_RSHIFT)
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
"""SDL's name for each key that people usually call something else."""
_SCANCODES: dict[str, int] = {
    name.removeprefix("KSCAN_").lower().replace("_", ""): code
    for name, code in vars(pygame).items()
    if name.startswith("KSCAN_")
}
_KEY_NAMES = {code: name for name, code in _SCANCODES.items()}


def find_scancode(key: str) -> int:
    """Return SDL's scancode for a key's name, or 0 if no key has that name."""
    return _SCANCODES.get(_sdl_name(key), 0)


def _sdl_name(key: str) -> str:
    """Letter case, spaces and underscores are ignored."""
    name = "".join(key.lower().replace("_", "").replace("keypad", "kp").split())
    return _SDL_NAMES.get(name, name)


def scancode(key: str) -> int:
    """Return SDL's scancode for a key's name, and refuse a key that cannot be used."""
    name = _sdl_name(key)
    if name.endswith(("ctrl", "alt", "gui")):
        raise ShowHarnessError(f"{key} is needed for the desktop's shortcuts. Choose another key.")
    if name not in _SCANCODES:
        similar = get_close_matches(name, _SCANCODES) or ["W", "Up", "Space", "F6", "KP_8"]
        raise ShowHarnessError(f"No key is named {key!r}. Try one such as: {', '.join(similar)}.")
    return _SCANCODES[name]


def key_name(code: int) -> str:
    """Return a name of the key with this scancode, which `scancode` accepts."""
    return _KEY_NAMES.get(code, "unknown")


def load_key_map(arms: int, file: Path | None = None) -> KeyMap:
    """Return the keys for this number of arms: the defaults, with the changes in a TOML file."""
    keys: dict[Binding, str] = {}
    for arm in range(2):
        for unit, names in DEFAULT_ACTION_KEYS.items():
            keys[ActionKey(arm, unit)] = names[arm]
    keys.update(DEFAULT_COMMAND_KEYS.items())
    try:
        if file:
            keys |= _parse_changes(parse_toml(read_text(file)))
        # With one arm, the right arm's keys are free for other uses.
        keys = {
            binding: key
            for binding, key in keys.items()
            if isinstance(binding, KeyCommand) or binding.arm < arms
        }
        used = set(map(scancode, keys.values()))
        for command, key in OPTIONAL_COMMAND_KEYS.items():
            if scancode(key) not in used:
                keys.setdefault(command, key)
        _require_distinct(keys)
    except tomllib.TOMLDecodeError as error:
        raise ShowHarnessError(
            f'The key map {file} is not TOML: {one_line(error)}. Write lines such as MV_FWD = "Up".'
        ) from error
    except (ShowHarnessError, ValueError) as error:
        raise ShowHarnessError(f"In the key map: {error}") from error
    return keys


def _parse_changes(document: dict[str, Any]) -> dict[Binding, str]:
    """Return the keys that a key map file assigns."""
    bindings_by_section: dict[str, dict[str, Binding]] = {
        "left": {unit.lower(): ActionKey(0, unit) for unit in DEFAULT_ACTION_KEYS},
        "right": {unit.lower(): ActionKey(1, unit) for unit in DEFAULT_ACTION_KEYS},
        "commands": {command.value: command for command in KeyCommand},
    }
    document = {name.strip().lower(): value for name, value in document.items()}
    document.pop("version", None)
    changes = {}
    for section, entries in document.items():
        if section not in bindings_by_section or not isinstance(entries, dict):
            raise unknown_name_error(
                "table", section, (f"[{name}]" for name in bindings_by_section)
            )
        for name, key in entries.items():
            binding = bindings_by_section[section].get(name.strip().lower())
            if binding is None:
                raise unknown_name_error(
                    f"entry of [{section}]", name, bindings_by_section[section]
                )
            changes[binding] = str(key).strip()
    return changes


def _require_distinct(keys: KeyMap) -> None:
    """Raise an error if one key has two meanings."""
    bindings_by_code: dict[int, Binding] = {}
    for binding, key in keys.items():
        first = bindings_by_code.setdefault(scancode(key), binding)
        if first != binding:
            raise ShowHarnessError(
                f"{key} would be both {_name_in_file(first)} and {_name_in_file(binding)}. "
                "Give one of them another key."
            )


def _name_in_file(binding: Binding) -> str:
    if isinstance(binding, KeyCommand):
        return f"[commands] {binding}"
    side = "right" if binding.arm else "left"
    return f"[{side}] {binding.unit}"
