"""Prepares a process in which both a renderer and a model may run."""

import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path


def prepare_rendering() -> None:
    """Call this before a simulator or a window is opened. It does nothing outside Linux."""
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo reads it on import. EGL needs no display
        _import_triton()


def _import_triton() -> None:
    """Mesa and Triton, which torch imports late, each bring their own version of LLVM.

    Triton crashes the process if it binds to Mesa's. So it is imported first or, if a renderer
    is open already, told to prefer its own symbols.
    """
    if "triton" in sys.modules:
        return
    flags = sys.getdlopenflags()
    with suppress(OSError):
        if b"libLLVM" in Path("/proc/self/maps").read_bytes():
            sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        with suppress(ImportError):
            importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)
