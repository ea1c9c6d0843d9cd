"""Finds the drivers of arms and cameras, and imports their makers' SDKs."""

import importlib
from dataclasses import dataclass
from typing import Any, Literal

from showharness.entry_points import find_entry_points, load_entry_point
from showharness.errors import ShowHarnessError, one_line, unknown_name_error


@dataclass(frozen=True)
class CheckResult:
    """The result of one test of `rig check`, which prints it as one line."""

    name: str
    """What was tested."""
    ok: bool
    detail: str
    """What was found. For a failure, it also says how to fix it."""


def find_driver(kind: Literal["arms", "cameras"], name: str) -> Any:
    """Return the driver class that is registered as `name` in the entry points `showharness.KIND`.

    The driver may belong to showharness, or to another package.
    """
    entry_points = find_entry_points(kind)
    entry_point = entry_points.get(name.strip().lower())
    if entry_point is None:
        raise unknown_name_error(f"driver for {kind}", name, entry_points)
    return load_entry_point(entry_point)


def import_sdk(module: str, install_hint: str) -> Any:
    """Import a maker's SDK, or raise an error that ends with `install_hint`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ShowHarnessError(
            f"Cannot import {module}: {one_line(error)}. {install_hint}"
        ) from error


def check_sdk(module: str, install_hint: str) -> CheckResult:
    """Test whether a maker's SDK can be imported, for `rig check`."""
    try:
        import_sdk(module, install_hint)
    except ShowHarnessError as error:
        return CheckResult("SDK", False, str(error))
    return CheckResult("SDK", True, module)
