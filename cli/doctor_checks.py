"""The checks of `showharness doctor`. They download nothing, and contact no arm or camera.

Each check imports what it tests, so that a broken library fails only its own check.
"""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from tempfile import TemporaryFile

from packaging.requirements import Requirement

from showharness.errors import ShowHarnessError, one_line

MODEL_LIBRARIES = ("torch", "transformers", "peft", "accelerate")
"""The libraries whose versions the report always names."""
LOW_SPACE_BYTES = 10e9
"""Qwen3.5-2B takes 4.5 GB, and the encoded pictures of a large dataset take about as much."""
RENDER_TIMEOUT_S = 120
DISPLAY_VARIABLES = {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"}
REINSTALL_FIX = "Run `pip install --constraint constraints.txt .` in the showharness clone."


@dataclass(frozen=True)
class MachineCheck:
    """The result of one check."""

    name: str
    """What was checked."""
    ok: bool
    """False if something is broken. A part that is optional and absent is not broken."""
    detail: str
    """What was found."""
    fix: str | None = None
    """How to mend what is broken, or how to add what is absent."""


Outcome = tuple[bool, str, str | None]
"""The fields `ok`, `detail` and `fix` of a `MachineCheck`."""


def check_machine() -> list[MachineCheck]:
    """Run every check. One that fails does not stop the others."""
    checks: dict[str, Callable[[], Outcome]] = {
        "libraries": _check_libraries,
        "GPU": _check_gpu,
        "precision": _check_precision,
        "renderer": _check_renderer,
        "display": _check_display,
        "model cache": _check_model_cache,
        "picture cache": _check_picture_cache,
        "cuda extra": _check_kernels,
        "franka extra": partial(_check_sdk, "franka", "franky", "a Franka arm"),
        "piper extra": partial(_check_sdk, "piper", "piper_sdk", "a Piper arm"),
        "realsense extra": partial(_check_sdk, "realsense", "pyrealsense2", "a RealSense camera"),
    }
    results = []
    for name, check in checks.items():
        try:
            results.append(MachineCheck(name, *check()))
        except Exception as error:  # a broken library can raise anything
            results.append(MachineCheck(name, False, f"{one_line(error)}.", REINSTALL_FIX))
    return results


def _check_libraries() -> Outcome:
    if unmet := _unmet_requirements(extra=""):
        return False, f"showharness needs {'; '.join(unmet)}.", REINSTALL_FIX
    versions = ", ".join(f"{name} {version(name)}" for name in MODEL_LIBRARIES)
    return True, f"Python {platform.python_version()}, {versions}.", None


def _unmet_requirements(extra: str) -> list[str]:
    """Describe each package that is absent or has a wrong version, of one extra or of none."""
    unmet = []
    for text in requires("showharness") or ():
        needed = Requirement(text)
        if not (needed.marker.evaluate({"extra": extra}) if needed.marker else not extra):
            continue
        try:
            installed = version(needed.name)
        except PackageNotFoundError:
            unmet.append(f"{needed.name}, which is not installed")
            continue
        if not needed.specifier.contains(installed, prereleases=True):
            unmet.append(f"{needed.name}{needed.specifier}, and not {installed}")
    return unmet


def _check_gpu() -> Outcome:
    import torch

    from showharness.vlm import gpu_problems

    if problem := gpu_problems.find_gpu_problem():
        return False, problem.cause, f"{problem.fix} {gpu_problems.CPU_CHOICE}"
    if gpu_problems.gpus_are_hidden():
        detail = "CUDA_VISIBLE_DEVICES hides all GPUs, so models run on the CPU."
        return True, detail, "To use a GPU, unset that variable."
    if not torch.cuda.is_available():
        detail = "There is no NVIDIA GPU, so models run on the CPU."
        return True, detail, "Train with `--model HuggingFaceTB/SmolVLM-256M-Instruct`."
    name = torch.cuda.get_device_name()
    try:
        torch.ones(1, device="cuda").sum().item()
        free, total = torch.cuda.mem_get_info()
    except RuntimeError as error:
        fix = "Run `nvidia-smi`, and end the programs that hold the GPU. Or restart the machine."
        return False, f"The {name} cannot compute: {one_line(error)}.", fix
    gpu = gpu_problems.find_nvidia_gpu()
    driver = f" The driver is {gpu.driver}." if gpu and gpu.driver else ""
    memory = f"{free / 1e9:.1f} of its {total / 1e9:.1f} GB free"
    return True, f"torch sees {torch.cuda.device_count()}. The {name} has {memory}.{driver}", None


def _check_precision() -> Outcome:
    import torch

    from showharness.vlm.devices import describe_device, fast_path_allowed

    try:
        choice = describe_device(torch.device("cuda" if _has_usable_gpu() else "cpu"))
        paths = "" if fast_path_allowed() else " The fast path is turned off."
    except ShowHarnessError as error:
        return False, str(error), "Correct that variable, or unset it."
    return True, f"A model can run on {choice}.{paths}", None


def _has_usable_gpu() -> bool:
    import torch

    from showharness.vlm.gpu_problems import find_gpu_problem

    return not find_gpu_problem() and torch.cuda.is_available()


def _check_renderer() -> Outcome:
    """Run one simulated step in another process, because a broken OpenGL can crash a process."""
    step = ["run", "--rig=sim-franka", "--task=lift", "--policy=expert", "--max-steps=1", "--json"]
    command = [sys.executable, "-m", "showharness.cli", *step]
    fix = "Update the graphics driver, or choose another renderer with MUJOCO_GL."
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=RENDER_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return False, f"MuJoCo gave no picture in {RENDER_TIMEOUT_S} s.", fix
    if result.returncode == 0:
        return True, "MuJoCo renders the simulated cameras.", None
    for line in result.stderr.splitlines():
        if line.startswith("showharness: "):  # our own message has the cause, and then the fix
            cause, _, own_fix = line.removeprefix("showharness: ").partition(". ")
            return False, f"{cause.rstrip('.')}.", own_fix or fix
    last_line = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
    return False, f"The simulator crashed: {last_line.rstrip('.')}.", fix


def _check_display() -> Outcome:
    from showharness.gumi.display import open_display

    # Looking for a display that no variable names would make Wayland's library print an error.
    if sys.platform != "linux" or DISPLAY_VARIABLES & os.environ.keys():
        with suppress(ShowHarnessError), open_display(otherwise=""):
            return True, "`record` and `data view` can open their windows.", None
    detail = "There is none. Only the windows of `record` and `data view` need one."
    return True, detail, "Use a desktop, or record from a browser with `record --listen`."


def _check_model_cache() -> Outcome:
    from huggingface_hub.constants import HF_HUB_CACHE

    return _check_folder(Path(HF_HUB_CACHE), "HF_HUB_CACHE")


def _check_picture_cache() -> Outcome:
    from showharness.vlm.base_folder import cache_root

    return _check_folder(cache_root(), "SHOWHARNESS_CACHE")


def _check_folder(folder: Path, variable: str) -> Outcome:
    """Check that a cache can be written. If it does not exist yet, it is not created."""
    try:
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        TemporaryFile(dir=existing).close()
        free = shutil.disk_usage(existing).free
    except OSError as error:
        fix = f"Set {variable} to a folder that you can write to."
        return False, f"{folder} cannot be written: {error.strerror}.", fix
    fix = f"A model and its pictures may not fit. Free some space, or set {variable}."
    return True, f"{folder} has {free / 1e9:.0f} GB free.", fix if free < LOW_SPACE_BYTES else None


def _check_kernels() -> Outcome:
    if not _has_usable_gpu():
        return True, "Its kernels are not used without a GPU.", None
    if unmet := _unmet_requirements("cuda"):
        return True, f"Qwen3.5's fast kernels need {'; '.join(unmet)}.", _install_fix("cuda")

    import torch

    from showharness.vlm.devices import require_correct_kernels

    try:
        require_correct_kernels(torch.cuda.get_device_capability())
    except ShowHarnessError as error:
        cause, _, fix = str(error).partition(". ")
        return False, f"{cause}.", fix
    if not any(map(shutil.which, (os.environ.get("CC", "cc"), "gcc", "clang"))):
        fix = "On Debian or Ubuntu, run `sudo apt-get install gcc python3-dev`."
        return False, "Triton needs a C compiler to start its kernels, and there is none.", fix
    return _check_import("cuda", "fla.ops.gated_delta_rule")


def _check_sdk(extra: str, module: str, device: str) -> Outcome:
    if unmet := _unmet_requirements(extra):
        return True, f"Only {device} needs {'; '.join(unmet)}.", _install_fix(extra)
    return _check_import(extra, module)


def _check_import(extra: str, module: str) -> Outcome:
    try:
        import_module(module)
    except Exception as error:  # a package with compiled code can raise anything
        fix = _install_fix(extra)
        if "libusb" in str(error):
            fix = "On Debian or Ubuntu, run `sudo apt-get install libusb-1.0-0`."
        return False, f"{module} is installed, but does not load: {one_line(error)}.", fix
    return True, "It is installed.", None


def _install_fix(extra: str) -> str:
    return f'Run `pip install ".[{extra}]"` in the showharness clone.'
