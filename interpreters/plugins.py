"""Finds the drivers of arms and cameras, and their makers' SDKs."""

import importlib
from dataclasses import dataclass
from typing import Any, Literal

from showharness.entry_points import installed, load
from showharness.errors import ShowHarnessError, reason, unknown


@dataclass(frozen=True)
class Finding:
    """One line of `rig check`. A failure's `detail` has the mend."""

    name: str
    ok: bool
    detail: str


def find_driver(kind: Literal["arms", "cameras"], name: str) -> Any:
    """Ours, or one that another package names in the entry points `showharness.KIND`."""
    points = installed(kind)
    if (point := points.get(name.strip().lower())) is None:
        raise unknown(f"driver for {kind}", name, points)
    return load(point)


def import_sdk(module: str, mend: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ShowHarnessError(f"Cannot import {module}: {reason(error)}. {mend}") from error


def sdk_finding(module: str, mend: str) -> Finding:
    try:
        import_sdk(module, mend)
    except ShowHarnessError as error:
        return Finding("SDK", False, str(error))
    return Finding("SDK", True, module)
