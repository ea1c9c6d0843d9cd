"""Edits a harness file, and limits what a proposer may change in it.

A *proposer* is the program or the hosted model that suggests a new harness file. No edit can add
code, change a safety limit or read the simulator's state, because the file format has no key for
those.
"""

from dataclasses import replace
from functools import cache
from os.path import relpath
from pathlib import Path
from typing import Any

import tomli_w

from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.plugins import Plugin
from showharness.entry_points import find_entry_points, is_built_in, load_entry_point
from showharness.errors import ShowHarnessError

HarnessChange = dict[str, Any]
"""A part of a harness file, as parsed TOML: sections by name, or a list of rules under "rules"."""

MAX_CHARACTERS = 20_000
"""The longest harness file that a proposer may write."""
PROTECTED_KEYS = ("model", "catalogue", "memory")
"""Keys that a proposer may not change in any plugin, because they name files and servers."""
PATH_KEYS = ("catalogue", "transcript")
"""Keys whose value is a path, which may be relative to the harness file."""


@cache
def our_plugins() -> dict[str, type[Plugin]]:
    """Return showharness's own plugins by name.

    A proposer may configure only these, because another package's plugin could do anything.
    """
    points = find_entry_points("plugins")
    return {
        name: load_entry_point(point, Plugin)
        for name, point in points.items()
        if is_built_in(point)
    }


def require_evolvable(harness: HarnessFile) -> None:
    """Raise an error if the harness carries state from one episode to the next."""
    if harness.needs_episode_order:
        raise ShowHarnessError(
            "With [reviewer], an episode depends on those before it, so no two scores compare. "
            "Add it after evolving."
        )


def check_edit(initial: HarnessFile, text: str) -> HarnessFile:
    """Return a proposer's text as a harness, or raise an error if it changes a protected value.

    This only parses the text, so it never loads a plugin that the proposer has named.
    """
    if len(text) > MAX_CHARACTERS:
        raise ShowHarnessError(f"A candidate has at most {MAX_CHARACTERS:,} characters.")
    harness = replace(initial, text=text)
    before, after = _protected_settings(initial), _protected_settings(harness)
    names = sorted(before.keys() | after.keys())
    changed = [name for name in names if before.get(name) != after.get(name)]
    if changed:
        raise ShowHarnessError(f"{', '.join(changed)} may not be added, changed or taken out.")
    require_evolvable(harness)
    return harness


def apply_change(harness: HarnessFile, change: HarnessChange) -> HarnessFile:
    """Return the harness with the sections of `change` enabled and updated, and its rules added."""
    document: dict[str, Any] = {"version": 1} | harness.document()
    for name, addition in change.items():
        if name == "rules":
            rules = document.get(name, [])
            document[name] = [*rules, *(rule for rule in addition if rule not in rules)]
        else:
            section = dict(document.get(name, {}))
            section.pop("enabled", None)  # a section is enabled by default
            document[name] = section | addition
    return replace(harness, text=tomli_w.dumps(document))


def relocate_text(harness: HarnessFile, folder: Path) -> str:
    """Return the harness's text for a file in `folder`, with its relative paths adjusted."""
    document = harness.document()
    has_relative_path = False
    for name, section in document.items():
        if name != "hosted" and name not in our_plugins():
            continue  # in another package's section, these keys may not be paths
        for key in PATH_KEYS:
            if key in section and not Path(section[key]).expanduser().is_absolute():
                section[key] = relpath(harness.path.parent / section[key], folder)
                has_relative_path = True
    if document and not has_relative_path:
        return harness.text  # as it is, with its comments
    return tomli_w.dumps({"version": 1} | document)


def _protected_settings(harness: HarnessFile) -> dict[str, Any]:
    """Return the values that a proposer may not change, by the name to use in a message."""
    protected = {}
    for name, section in harness.document().items():
        if name not in our_plugins():
            # `[hosted]` and other packages' plugins can also reach files and servers.
            protected[f"[{name}]"] = section
        elif name != "rules":
            for key in PROTECTED_KEYS:
                if key in section:
                    protected[f"{key} in [{name}]"] = section[key]
    return protected
