"""Turns `collect` or `eval`, as it was run, into a run file that works from any folder."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from showharness.run_file import absolute_path, format_run_file

REPLAY_PREFIX = "replay:"
BUILT_IN_POLICIES = ("expert", "random")


def run_file_text(name: str, command: Any) -> str:
    """Return the run file of the command `name`, given its dataclass.

    Local files get absolute paths, and a URL loses its login and its query, which may be secret.
    """
    values = asdict(command)
    values.pop("accept_cameras", None)  # it confirms one move of a camera, and not a later one
    values |= _convert_paths(values, lambda value, make_portable: make_portable(value))
    return format_run_file(name, values)


def shorten_paths(command: Any) -> Any:
    """Return the command with each path inside the current folder made relative again.

    A run file has absolute paths. A report shows the paths that it is given, and may be mailed.
    """
    changes = _convert_paths(vars(command), _shortened)
    if command.harness:
        changes["harness"] = Path(_shortened(str(command.harness), absolute_path))
    return replace(command, **changes)


def earlier_spelling(policy: str, earlier_names: Iterable[str]) -> str:
    """Return the one of `earlier_names` that spells this policy's path in another way, if any."""
    return next((name for name in earlier_names if _policy(name) == _policy(policy)), policy)


def _convert_paths(
    values: Mapping[str, Any], convert: Callable[[str, Callable[[str], str]], str]
) -> dict[str, Any]:
    """Return the flags that may be paths, with `convert(text, make_portable)` for each text."""
    converted: dict[str, Any] = {}
    for flag, make_portable in PORTABLE_FORMS.items():
        value = values.get(flag)
        if isinstance(value, tuple):
            converted[flag] = tuple(convert(item, make_portable) for item in value)
        elif value:
            converted[flag] = convert(value, make_portable)
    return converted


def _shortened(value: str, make_portable: Callable[[str], str]) -> str:
    short = value.replace(f"{Path.cwd()}{os.sep}", "", 1)
    # The short form may mean something else, as a folder named `expert` does.
    return short if make_portable(short) == value else value


def _name_or_file(value: str) -> str:
    # Unlike `Path.is_file`, this raises no error for an instruction that is too long for a name.
    return absolute_path(value) if os.path.isfile(os.path.expanduser(value)) else value  # noqa: PTH111, PTH113


def _task(value: str) -> str:
    return _name_or_file(value) if Path(value).suffix else value


def _hub_id_or_folder(value: str) -> str:
    return absolute_path(value) if Path(value).expanduser().is_dir() else value


def _policy(value: str) -> str:
    from showharness.deploy.policies.python import policy_name

    if value.strip().lower() in BUILT_IN_POLICIES:
        return value
    if value.lower().startswith(REPLAY_PREFIX):
        episode = Path(value[len(REPLAY_PREFIX) :]).expanduser()
        return REPLAY_PREFIX + absolute_path(episode) if episode.parent.is_dir() else value
    return _hub_id_or_folder(policy_name(value))


PORTABLE_FORMS: dict[str, Callable[[str], str]] = {
    "rig": _name_or_file,
    "task": _task,
    "policy": _policy,
    "against": _policy,
    "base_model": _hub_id_or_folder,
    "against_base_model": _hub_id_or_folder,
}
"""For each flag whose text may be a path, the function that gives the text to write."""
