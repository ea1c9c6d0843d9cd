"""Simulated arms, cameras and tasks, in MuJoCo."""

import importlib
import os
import sys
from contextlib import suppress

from showharness.errors import ShowHarnessError, reason

RENDER_MEND = (
    "On Debian or Ubuntu run `sudo apt-get install libegl1 libgl1-mesa-dri`; on Fedora, "
    "`sudo dnf install mesa-libEGL mesa-dri-drivers`. MUJOCO_GL chooses another renderer."
)

# MuJoCo binds its renderer on import. EGL needs no display; other systems have their own.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
    # Mesa and Triton, which torch imports late, each bring an LLVM. Triton crashes if it is second.
    with suppress(ImportError):
        importlib.import_module("triton")
try:
    import mujoco

    mujoco.Renderer  # noqa: B018 - absent where the renderer's library did not load
except (ImportError, AttributeError, RuntimeError) as error:
    raise ShowHarnessError(f"MuJoCo cannot render: {reason(error)}. {RENDER_MEND}") from error
