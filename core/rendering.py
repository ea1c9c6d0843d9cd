"""Prepares a process in which both a renderer and a model may run."""

import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path


def prepare_rendering() -> None:
    """Choose MuJoCo's renderer, and prevent a conflict between it and torch's libraries.

    Call this before a simulator or a window is opened. It does nothing outside Linux.
    """
    if sys.platform == "linux":
        # EGL needs no display. MuJoCo reads this variable when it is imported.
        os.environ.setdefault("MUJOCO_GL", "egl")
        _import_triton()


def _import_triton() -> None:
    """Import Triton, if it is installed, so that it uses its own copy of LLVM.

    Mesa (the OpenGL library) and Triton (torch's kernel compiler) each bring a version of LLVM.
    Triton crashes the process if it binds to Mesa's LLVM. torch imports Triton late, when it first
    needs it, so we import Triton before Mesa is loaded. If Mesa's LLVM is loaded already,
    RTLD_DEEPBIND makes Triton prefer its own symbols.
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
