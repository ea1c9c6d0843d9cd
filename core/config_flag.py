"""The flag `--config`, which adds a run file's values to a command line (see `run_file.py`)."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from showharness.run_file import flag_types, read_run_file


@dataclass(frozen=True, kw_only=True)
class ConfigFlag:
    """The flag of a command that can read its other flags from a file."""

    config: Path | None = None
    """A TOML file with any of the other flags, also the required ones, as in seed = 3. A flag that
    you type wins over the file, and --no-NAME turns off a switch that the file turns on."""


def parse_with_config(
    command: str, flags: type, words: Sequence[str], parse: Callable[[list[str]], Any]
) -> Any:
    """Parse a command line, and take the flags that it leaves out from the file of `--config`.

    A field's metadata may name, under `replaces`, other keys of the file that its flag cancels.

    Args:
        command: The command's name.
        flags: The command's dataclass.
        words: The words after the command's name.
        parse: Turns such words into an instance of `flags`.
    """
    path = _find_config(words)
    if {"-h", "--help"} & set(words):
        return parse(list(words))
    values = read_run_file(path, command, flags) if path else {}
    typed = set(map(_flag_of, words))
    for flag in fields(flags):
        if {flag.name, f"no_{flag.name}"} & typed:
            for name in (flag.name, *flag.metadata.get("replaces", ())):
                values.pop(name, None)
    remaining, switches = _take_switches(words, flags)
    # The parser must find every required flag. These values are replaced below.
    required = [flag.name for flag in fields(flags) if flag.default is MISSING]
    placeholders = [word for name in required if name in values for word in (f"--{name}", "unused")]
    return replace(parse([*remaining, *placeholders]), **values | switches)


def _find_config(words: Sequence[str]) -> Path | None:
    path = None
    for word, following in pairwise([*words, "--"]):
        if word.startswith("--config="):
            path = word.removeprefix("--config=")
        elif word == "--config" and not following.startswith("--"):
            path = following
    return None if path is None else Path(path).expanduser()


def _flag_of(word: str) -> str:
    """Return `max_steps` for `--max-steps` or `--max-steps=3`, and "" if the word is no flag."""
    return word[2:].partition("=")[0].replace("-", "_") if word.startswith("--") else ""


def _take_switches(words: Sequence[str], flags: type) -> tuple[list[str], dict[str, bool]]:
    """Separate --NAME and --no-NAME from the other words. The parser knows only one of the two."""
    types = flag_types(flags)
    remaining, switches = [], {}
    for word in words:
        name = _flag_of(word).removeprefix("no_")
        if types.get(name) is bool and "=" not in word:
            switches[name] = name == _flag_of(word)
        else:
            remaining.append(word)
    return remaining, switches
