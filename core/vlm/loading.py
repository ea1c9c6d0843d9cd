"""Loads a base model, or says plainly why not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from packaging.version import Version
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.utils import CONFIG_NAME
from transformers.utils.hub import cached_file

from showharness.errors import ShowHarnessError, reason, require_range, unknown
from showharness.hub import split_revision
from showharness.vlm.backbone import FAMILIES, Backbone
from showharness.vlm.manifest import WHOLE, Depth
from showharness.vlm.memory import require_room

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def default_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Elsewhere it is slower than float32."""
    if name := os.environ.get("SHOWHARNESS_DTYPE"):
        if name not in DTYPES:
            raise unknown("SHOWHARNESS_DTYPE", name, DTYPES)
        return DTYPES[name]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def canonical_name(model: str) -> str:
    """A folder becomes absolute, so that an adapter finds its base from anywhere."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model


def load_config(name: str, revision: str | None = None) -> tuple[Any, str | None]:
    """A model's configuration, and its commit if it is on the Hub."""
    name, named = split_revision(name)
    revision = revision or named
    with _explained(name):
        if not Path(name).is_dir():  # the Hub's cache names a snapshot's folder after its commit
            revision = Path(str(cached_file(name, CONFIG_NAME, revision=revision))).parent.name
        return AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        ), revision


def load_backbone(
    name: str,
    device: torch.device,
    picture_size: int,
    training_rank: int = 0,
    revision: str | None = None,
    depth: Depth = WHOLE,
) -> Backbone:
    """The checks that need only the configuration come before the weights."""
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    config, revision = load_config(name, revision)
    name, _ = split_revision(name)
    family = FAMILIES.get(config.model_type)
    if family is None or family.pixels_per_token(config) != family.picture_step:
        raise ShowHarnessError(
            f"{name} is a {config.model_type} model of a kind that is not supported. Choose a "
            "Qwen3.5 model, or HuggingFaceTB/SmolVLM-256M-Instruct or its 500M sibling."
        )
    if picture_size % family.picture_step:
        raise ShowHarnessError(
            f"--picture-size must be a multiple of {family.picture_step} for {name}, "
            f"not {picture_size}."
        )
    if training_rank and device.type == "cuda":
        require_sound_kernels(torch.cuda.get_device_capability(device))
    dtype = default_dtype(device)
    _shorten(config.vision_config, family.vision_depth, depth.vision, "--vision-layers")
    _shorten(config.text_config, "num_hidden_layers", depth.language, "--language-layers")
    require_room(name, config, dtype, device, training_rank)
    with _explained(name), _quiet():
        processor = AutoProcessor.from_pretrained(name, revision=revision, trust_remote_code=False)
        if not getattr(processor, "chat_template", None):
            raise ValueError("it has no chat template")
        loaded: Any = AutoModelForImageTextToText.from_pretrained(
            name,
            config=config,
            revision=revision,
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            output_loading_info=True,
        )
    model, report = loaded
    if missing := sorted(report["missing_keys"]):  # transformers has filled them at random
        raise ShowHarnessError(
            f"The model {name} lacks {len(missing)} of its weights, such as {missing[0]}. "
            "Download or copy it again."
        )
    backbone = family(model.requires_grad_(False), processor)
    backbone.revision = revision
    return backbone


def require_sound_kernels(capability: tuple[int, int]) -> None:
    """See fla-org/flash-linear-attention#640."""
    exposed = capability[0] == 9 and find_spec("fla")
    if exposed and Version("3.4") <= Version(triton := version("triton")) < Version("3.7.1"):
        raise ShowHarnessError(
            f"On this GPU, flash-linear-attention gives wrong gradients with Triton {triton}. "
            "Install Triton 3.7.1 or later, or uninstall fla-core."
        )


def _shorten(config: Any, count: str, layers: int, flag: str) -> None:
    require_range(flag, layers, 0, getattr(config, count))
    if layers:
        setattr(config, count, layers)
        if hasattr(config, "layer_types"):
            config.layer_types = config.layer_types[:layers]


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers would list each tensor that is missing, or in a layer that is left out."""
    usual = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(usual)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub, its transports and the file readers share no base class
        raise ShowHarnessError(
            f"Cannot load the model {name!r}: {reason(error)}. Check the name and the network, "
            "or download the model elsewhere and give its folder."
        ) from error
