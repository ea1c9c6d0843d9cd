"""Whether a model fits, known from its configuration before any weight is downloaded."""

from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoModelForImageTextToText

from showharness.errors import ShowHarnessError

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
ONE_SAMPLE_TOKENS = 450
"""The conventions and two pictures."""


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    limits = [Path(file).read_text().strip() for file in CGROUP_LIMITS if Path(file).is_file()]
    in_use = psutil.Process().memory_info().rss
    in_container = [int(limit) - in_use for limit in limits if limit.isdigit()]
    return min([psutil.virtual_memory().available, *in_container])


def activation_bytes(config: Any, dtype: torch.dtype, recompute: bool) -> int:
    """What training needs for one token: a rough upper figure, which a test holds it to."""
    text = config.get_text_config()
    in_float32 = 4 * 26 * text.hidden_size
    layer = in_float32 + dtype.itemsize * (20 * text.hidden_size + 4 * text.intermediate_size)
    kept = dtype.itemsize * text.hidden_size if recompute else layer
    return int(text.num_hidden_layers * kept + 2 * layer + text.vocab_size // 2)


def training_bytes(trainable: int) -> int:
    """Gradients and AdamW's two moments, in float32."""
    return 3 * 4 * trainable


def require_room(
    name: str, config: Any, dtype: torch.dtype, device: torch.device, rank: int
) -> None:
    """Refuse a model that cannot run or, with a LoRA rank above 0, train on one sample."""
    with torch.device("meta"):
        skeleton = AutoModelForImageTextToText.from_config(config)
    needed = skeleton.num_parameters() * dtype.itemsize
    if rank:
        linears = [m for m in skeleton.get_decoder().modules() if isinstance(m, torch.nn.Linear)]
        trainable = rank * sum(layer.in_features + layer.out_features for layer in linears)
        needed += 4 * trainable + training_bytes(trainable)
        needed += ONE_SAMPLE_TOKENS * activation_bytes(config, dtype, recompute=True)
    if needed > (free := free_bytes(device)):
        raise ShowHarnessError(
            f"{name} needs about {needed / 1e9:.1f} GB of memory to {'train' if rank else 'run'}, "
            f"and {device.type} has {free / 1e9:.1f} GB free. Use a larger machine, or train "
            "with --model HuggingFaceTB/SmolVLM-256M-Instruct."
        )
