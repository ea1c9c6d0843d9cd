"""Finds the drivers of arms and cameras, and their makers' SDKs."""

import importlib
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from showharness.errors import ShowHarnessError, reason, unknown

BUILT_IN = {
    "arms": {"franky": "franky:Franky", "frankx": "frankx:Frankx", "piper": "piper:Piper"},
    "cameras": {"opencv": "opencv:OpenCV", "realsense": "realsense:RealSense"},
}


@dataclass(frozen=True)
class Finding:
    """One line of `rig check`. A failure's `detail` has the mend."""

    name: str
    ok: bool
    detail: str


def find_driver(kind: Literal["arms", "cameras"], name: str) -> Any:
    """Ours, or one that another package names in the entry points `showharness.KIND`."""
    group = f"showharness.{kind}"
    points = {point.name.lower(): point for point in entry_points(group=group)}
    for ours, where in BUILT_IN[kind].items():
        points[ours] = EntryPoint(ours, f"showharness.interpreters.{kind}.{where}", group)
    if (point := points.get(name.strip().lower())) is None:
        raise unknown(f"driver for {kind}", name, sorted(points))
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        raise ShowHarnessError(
            f"The driver {name} does not load: {reason(error)}. Install its package again."
        ) from error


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
