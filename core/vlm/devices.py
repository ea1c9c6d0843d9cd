"""Chooses the device, the precision and the optional kernels that a model runs with."""

import logging
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import torch
from packaging.version import Version

from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.vlm.gpu_problems import CPU_CHOICE, find_gpu_problem

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
GPU_KERNEL_MODULES = ("fla", "causal_conv1d")
"""The optional packages whose kernels transformers uses for Qwen3.5. They run only on a GPU."""


def default_device() -> torch.device:
    """Return the GPU if there is one, and otherwise the CPU.

    An NVIDIA GPU that torch cannot use is an error, because a run of minutes would silently take
    days. CUDA_VISIBLE_DEVICES=-1 chooses the CPU on purpose.
    """
    if problem := find_gpu_problem():
        raise ShowHarnessError(f"{problem.cause} {problem.fix} {CPU_CHOICE}")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def default_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if the hardware supports it natively, and otherwise float32.

    Emulated bfloat16 is slower than float32. The variable SHOWHARNESS_DTYPE overrides the choice.
    """
    name = os.environ.get("SHOWHARNESS_DTYPE")
    if name:
        if name not in DTYPES:
            raise unknown_name_error("SHOWHARNESS_DTYPE", name, DTYPES)
        return DTYPES[name]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_path_allowed() -> bool:
    """Return False if SHOWHARNESS_FAST_PATH is 0, which puts every model on the stock path."""
    setting = os.environ.get("SHOWHARNESS_FAST_PATH") or "1"
    if setting not in ("0", "1"):
        raise unknown_name_error("SHOWHARNESS_FAST_PATH", setting, ("0", "1"))
    return setting == "1"


def describe_device(device: torch.device) -> str:
    """Return the device and the precision, as in "the CPU, in float32"."""
    name = f"the GPU {torch.cuda.get_device_name(device)}" if device.type == "cuda" else "the CPU"
    return f"{name}, in {str(default_dtype(device)).removeprefix('torch.')}"


def prepare_kernels(device: torch.device, training: bool) -> None:
    """Check the optional GPU kernels or, for a CPU, hide them from this process.

    Call this before a model's classes are imported, because transformers chooses its kernels then.
    Version 5.17 chooses those that are installed, even for a CPU, where they end in a traceback.
    Later versions only lose some seconds by importing them.
    """
    if device.type == "cpu":
        for module in GPU_KERNEL_MODULES:
            # Python refuses to import a module whose entry is None.
            sys.modules.setdefault(module, None)  # type: ignore[arg-type]
        logging.getLogger("transformers.integrations.hub_kernels").addFilter(_is_not_kernel_advice)
    elif training and device.type == "cuda":
        require_correct_kernels(torch.cuda.get_device_capability(device))


def _is_not_kernel_advice(record: logging.LogRecord) -> bool:
    """Drop transformers' advice to install GPU kernels, which cannot help on a CPU."""
    return "falling back to its reference" not in record.getMessage()


def require_correct_kernels(capability: tuple[int, int]) -> None:
    """Refuse to train where flash-linear-attention is known to compute wrong gradients.

    That is on Hopper GPUs (compute capability 9.x) with some versions of Triton. See
    https://github.com/fla-org/flash-linear-attention/issues/640.
    """
    if capability[0] != 9 or not (find_spec("fla") and find_spec("triton")):
        return
    triton = import_module("triton").__version__  # its distribution has several names
    if Version("3.4") <= Version(triton) < Version("3.7.1"):
        raise ShowHarnessError(
            f"On this GPU, flash-linear-attention gives wrong gradients with Triton {triton}. "
            "Install Triton 3.7.1 or later, or uninstall fla-core."
        )
