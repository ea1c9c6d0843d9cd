"""Honours each setting of `accelerate launch`, or refuses it before any work is done.

The trainer uses accelerate to start processes and to sum their gradients. It never calls
`Accelerator.prepare`, so a setting that works by wrapping the model would have no effect.

Most settings arrive as environment variables, whether they were typed or are in accelerate's
configuration file. The launcher drops the others, so those are read from its command line.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate import Accelerator
from accelerate.utils import get_cpu_distributed_information, parse_flag_from_env

from showharness.errors import ShowHarnessError
from showharness.train.checkpoints import LOGS_FOLDER
from showharness.train.settings import TrainSettings
from showharness.train.step import MAX_GRADIENT_NORM
from showharness.vlm.devices import default_device

LAUNCHER_NAMES = ("accelerate-launch", "accelerate.commands.launch")
"""The names under which the launcher runs, besides the two words `accelerate launch`."""
MODEL_DIVIDERS = {
    "FSDP": ("ACCELERATE_USE_FSDP", ("fsdp_",)),
    "DeepSpeed": ("ACCELERATE_USE_DEEPSPEED", ("deepspeed_", "zero", "offload_")),
    "Megatron-LM": ("ACCELERATE_USE_MEGATRON_LM", ("megatron_lm_",)),
    "parallelism_config": ("ACCELERATE_USE_PARALLELISM_CONFIG", ("parallelism_config_",)),
}
"""The ways to divide a model among GPUs, each with its variable and the starts of its flags."""
HOW_TO_REMOVE = "Remove it from the command, or from `accelerate config`."

LauncherFlags = Mapping[str, Any]
"""The values of the flags that were typed after `accelerate launch`, by name."""


def start_accelerator(settings: TrainSettings) -> Accelerator:
    """Check accelerate's settings, choose the device, and connect to the other processes."""
    flags = read_launcher_flags()
    _refuse_divided_model(flags)
    _refuse_compilation(flags)
    _refuse_gradient_settings(flags)
    _apply_precision(flags)
    for tracker in settings.trackers:
        if not find_spec(tracker):  # accelerate would continue without it
            raise ShowHarnessError(f"{tracker} is not installed. Run: pip install {tracker}")

    device_type = "cpu" if parse_flag_from_env("ACCELERATE_USE_CPU") else default_device().type
    named_device = os.environ.get("ACCELERATE_TORCH_DEVICE", device_type)
    if named_device.partition(":")[0] not in ("cpu", device_type):
        raise ShowHarnessError(
            f"ACCELERATE_TORCH_DEVICE is {named_device}, but the trainer cannot use that device "
            "here. Unset the variable."
        )
    accelerator = Accelerator(
        cpu="cpu" in (device_type, named_device),
        log_with=list(settings.trackers) or None,
        project_dir=settings.out / LOGS_FOLDER,
    )
    if accelerator.device.type == "xla":
        raise ShowHarnessError("The trainer does not support TPUs. Uninstall torch_xla.")
    _require_all_processes(flags, accelerator.num_processes)
    return accelerator


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Let torch compute with `count` CPU threads until the block ends. None keeps its number."""
    usual = torch.get_num_threads()
    # This is called with None too. It also stops MKL from choosing fewer threads by itself, so a
    # run and its repeat must both make the call.
    torch.set_num_threads(count or usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def read_launcher_flags() -> LauncherFlags:
    """Return the flags of the `accelerate launch` that started this process, if one did."""
    try:
        words = psutil.Process(os.getppid()).cmdline()
    except psutil.Error:
        return {}
    names = [Path(word).name for word in words]
    for index, name in enumerate(names[1:], 1):
        if name in LAUNCHER_NAMES or (names[index - 1], name) == ("accelerate", "launch"):
            return _parse_launcher_flags(words[index + 1 :])
    return {}


def _parse_launcher_flags(words: list[str]) -> LauncherFlags:
    from accelerate.commands.launch import launch_command_parser  # slow to import

    parser = launch_command_parser()
    given = vars(parser.parse_known_args(words)[0])
    defaults = vars(parser.parse_args([given["training_script"]]))
    return {name: value for name, value in given.items() if value != defaults.get(name)}


def _refuse_divided_model(flags: LauncherFlags) -> None:
    for name, (variable, prefixes) in MODEL_DIVIDERS.items():
        if parse_flag_from_env(variable) or any(flag.startswith(prefixes) for flag in flags):
            raise ShowHarnessError(
                f"accelerate is set to use {name}, but the trainer keeps the whole model on each "
                f"GPU. {HOW_TO_REMOVE} For several GPUs, use --multi_gpu."
            )


def _refuse_compilation(flags: LauncherFlags) -> None:
    backend = os.environ.get("ACCELERATE_DYNAMO_BACKEND", "no").lower()
    if backend != "no" or any(flag.startswith(("dynamo_mode", "dynamo_use_")) for flag in flags):
        raise ShowHarnessError(
            "accelerate is set to use dynamo, but the trainer does not compile the model. "
            + HOW_TO_REMOVE
        )


def _refuse_gradient_settings(flags: LauncherFlags) -> None:
    steps = _read_setting(flags, "gradient_accumulation_steps")
    if steps not in (None, "1"):
        raise ShowHarnessError(
            f"accelerate's --gradient_accumulation_steps is {steps}, but the trainer accumulates "
            "gradients by itself. Remove it. Use --batch-size for the samples in a step, and "
            "--micro-batch for the samples in one pass."
        )
    norm = _read_setting(flags, "gradient_clipping")
    if norm not in (None, str(MAX_GRADIENT_NORM), f"{MAX_GRADIENT_NORM:g}"):
        raise ShowHarnessError(
            f"accelerate's --gradient_clipping is {norm}, but the trainer always clips the "
            f"gradient's norm at {MAX_GRADIENT_NORM:g}. Remove it."
        )


def _apply_precision(flags: LauncherFlags) -> None:
    """Make --mixed_precision choose the base model's precision, as SHOWHARNESS_DTYPE does."""
    precision = (_read_setting(flags, "mixed_precision") or "no").lower()
    if any(flag.startswith("fp8_") for flag in flags):
        precision = "fp8"
    if precision == "no" and "mixed_precision" not in flags:
        return  # the launcher also says "no" when the user has chosen nothing
    dtype = {"no": "float32", "bf16": "bfloat16"}.get(precision)
    if dtype is None:
        raise ShowHarnessError(
            f"accelerate's --mixed_precision is {precision}, but the trainer computes only in "
            "bfloat16 or float32. Give --mixed_precision bf16, or --mixed_precision no."
        )
    chosen = os.environ.get("SHOWHARNESS_DTYPE") or dtype
    if chosen != dtype:
        raise ShowHarnessError(
            f"accelerate's --mixed_precision is {precision}, but SHOWHARNESS_DTYPE is {chosen}. "
            "Remove one of them."
        )
    os.environ["SHOWHARNESS_DTYPE"] = dtype


def _require_all_processes(flags: LauncherFlags, connected: int) -> None:
    """Refuse to train with fewer processes than were asked for.

    Without --multi_gpu, the launcher starts one process on each machine and does not connect
    them. Each would train an adapter of its own.
    """
    asked = max(flags.get("num_processes", 1), flags.get("num_machines", 1))
    asked = max(asked, get_cpu_distributed_information().world_size)
    # Only the launcher for one process sets ACCELERATE_USE_CPU. It adds MASTER_ADDR if its flags
    # or its configuration file ask for several processes.
    is_single_launch = "num_processes" not in flags and "ACCELERATE_USE_CPU" in os.environ
    if is_single_launch and _is_added_by_launcher("MASTER_ADDR"):
        asked = max(asked, 2)
    if connected == 1 < asked:
        raise ShowHarnessError(
            "Several processes were asked for, but this one is not connected to any other and "
            "would train alone. Start it with `accelerate launch --multi_gpu`, also on CPUs. To "
            "train in one process, use `accelerate launch --num_processes 1`."
        )
    if connected < asked:
        raise ShowHarnessError(
            f"accelerate started {connected} processes, not {asked}. Make --num_processes a "
            "multiple of --num_machines."
        )


def _is_added_by_launcher(variable: str) -> bool:
    """Return True if this process has a variable that its parent was not started with."""
    try:
        return variable in os.environ and variable not in psutil.Process(os.getppid()).environ()
    except psutil.Error:
        return False


def _read_setting(flags: LauncherFlags, name: str) -> str | None:
    """Return a setting from the launcher's command line, or else from its variable."""
    return str(flags[name]) if name in flags else os.environ.get(f"ACCELERATE_{name.upper()}")
