"""What a proposer may change. A harness file has no key for code, a limit or the simulator."""

from dataclasses import replace
from functools import cache
from os.path import relpath
from pathlib import Path
from typing import Any

import tomli_w

from showharness.deploy.harness_file import Harness
from showharness.deploy.plugins import Plugin
from showharness.entry_points import installed, is_ours, load
from showharness.errors import ShowHarnessError

MAX_LENGTH = 20_000
FIXED_KEYS = ("model", "catalogue", "memory")
"""These reach files and servers, as `[hosted]` and other packages' plugins may."""
PATH_KEYS = ("catalogue", "transcript")


@cache
def our_plugins() -> dict[str, type[Plugin]]:
    """The plugins that a proposer may set. Another package's could do anything."""
    points = installed("plugins")
    return {name: load(point, Plugin) for name, point in points.items() if is_ours(point)}


def require_evolvable(harness: Harness) -> None:
    if harness.in_order:
        raise ShowHarnessError(
            "With [reviewer], an episode depends on those before it, so no two scores compare. "
            "Add it after evolving."
        )


def edited(start: Harness, text: str) -> Harness:
    """The text as a harness, if it leaves alone what it must. No plugin of its choice is loaded."""
    if len(text) > MAX_LENGTH:
        raise ShowHarnessError(f"A candidate has at most {MAX_LENGTH:,} characters.")
    before, after = _fixed(start), _fixed(harness := replace(start, text=text))
    if changed := sorted(k for k in before.keys() | after.keys() if before.get(k) != after.get(k)):
        raise ShowHarnessError(f"{', '.join(changed)} may not be added, changed or taken out.")
    require_evolvable(harness)
    return harness


def with_change(harness: Harness, change: dict[str, Any]) -> Harness:
    """A table is turned on with these keys, and rules are added after those that it has."""
    document = {"version": 1} | harness.document()
    for name, new in change.items():
        old = document.get(name, type(new)())
        if name == "rules":
            document[name] = [*old, *(rule for rule in new if rule not in old)]
        else:
            document[name] = {key: v for key, v in old.items() if key != "enabled"} | new
    return replace(harness, text=tomli_w.dumps(document))


def moved(harness: Harness, folder: Path) -> str:
    """Its text for a file in `folder`, with paths that still lead where they did."""
    changed = False
    for name, table in (document := harness.document()).items():
        for key in PATH_KEYS if name in (*our_plugins(), "hosted") else ():
            if key in table and not Path(table[key]).expanduser().is_absolute():
                table[key], changed = relpath(harness.path.parent / table[key], folder), True
    return tomli_w.dumps({"version": 1} | document) if changed or not document else harness.text


def _fixed(harness: Harness) -> dict[str, Any]:
    fixed = {}
    for name, table in harness.document().items():
        if name not in our_plugins():
            fixed[f"[{name}]"] = table
        elif name != "rules":
            fixed |= {f"{key} in [{name}]": table[key] for key in FIXED_KEYS if key in table}
    return fixed
