"""Loads a base model from the Hub or a folder, after checking that this machine can run it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForImageTextToText,
    AutoProcessor,
)
from transformers.utils import CONFIG_NAME
from transformers.utils.hub import cached_file

from showharness.errors import ShowHarnessError, one_line, require_range
from showharness.files import require_not_lfs_pointer
from showharness.hub import split_revision
from showharness.progress import print_status
from showharness.vlm.backbone import Backbone
from showharness.vlm.devices import (
    default_dtype,
    describe_device,
    fast_path_allowed,
    prepare_kernels,
)
from showharness.vlm.families import KNOWN_FAMILIES
from showharness.vlm.manifest import FULL_DEPTH, PEFT_CONFIG_FILE, ModelDepth
from showharness.vlm.memory import require_enough_memory
from showharness.vlm.stock import StockBackbone

DOWNLOAD_ERRORS = (OSError, HFValidationError)
"""What transformers raises if a name is wrong or the Hub cannot be reached."""


def canonical_model_name(model: str) -> str:
    """Make a local model's path absolute, so that it works from any folder. A Hub id is kept."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model


def load_config(name: str, revision: str | None = None) -> tuple[Any, str | None]:
    """Return a model's configuration, and its commit if it is on the Hub."""
    name, revision_in_name = split_revision(name)
    revision = revision or revision_in_name
    with _explain_load_errors(name):
        _require_model_folder(name)
        if not Path(name).is_dir():  # the Hub's cache names a snapshot's folder after its commit
            revision = Path(str(cached_file(name, CONFIG_NAME, revision=revision))).parent.name
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    return config, revision


def load_backbone(
    name: str,
    device: torch.device,
    picture_size: int,
    training_rank: int = 0,
    revision: str | None = None,
    depth: ModelDepth = FULL_DEPTH,
) -> Backbone:
    """Load a base model, with all its weights frozen.

    Every check that needs only the configuration is made before the weights are downloaded.

    Args:
        name: A Hub id, with an optional @REVISION, or a local folder.
        device: Where to put the weights.
        picture_size: The side of the square pictures that the model will get, in pixels.
        training_rank: The LoRA rank that the model will be trained with, or 0 for inference. It
            is used only to check that training is possible.
        revision: A branch, tag or commit. It overrides a revision in `name`.
        depth: How many vision and language layers to keep.
    """
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    prepare_kernels(device, training=training_rank > 0)
    config, revision = load_config(name, revision)
    name, _ = split_revision(name)
    _require_image_text_model(name, config)
    _require_picture_size(name, config, picture_size)
    _shorten(name, config, depth)
    backbone_class = _choose_backbone_class(config)
    dtype = default_dtype(device)
    with _explain_load_errors(name):  # building the model may need a library that is missing
        require_enough_memory(name, config, dtype, device, training_rank)
    path = "stock" if backbone_class is StockBackbone else "fast"
    print_status(f"Loading {name} on {describe_device(device)}, with the {path} path.")
    with _explain_load_errors(name), _silence_transformers():
        processor = AutoProcessor.from_pretrained(name, revision=revision, trust_remote_code=False)
        if not getattr(processor, "chat_template", None):
            raise ValueError("it has no chat template. Choose a model that was tuned for chat")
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
    missing = sorted(report["missing_keys"])
    if missing:  # transformers has filled these weights with random numbers
        raise ShowHarnessError(
            f"The model {name} lacks {len(missing)} of its weights, such as {missing[0]}. "
            "Download or copy it again."
        )
    backbone = backbone_class(model.requires_grad_(False), processor, picture_size)
    backbone.revision = revision
    return backbone


def _require_model_folder(name: str) -> None:
    """Refuse a name that can only be a local path, if there is no model at that path."""
    folder = Path(name)
    if (folder / CONFIG_NAME).is_file():
        return
    if (folder / PEFT_CONFIG_FILE).is_file():
        raise ValueError("it is an adapter. To continue from it, give it as --from-adapter")
    if folder.is_dir():
        raise ValueError(f"that folder has no {CONFIG_NAME}")
    if name.startswith((".", "~")) or folder.is_absolute():
        raise ValueError("there is no such folder")


def _choose_backbone_class(config: Any) -> type[Backbone]:
    """Return the fast path's class for this model if there is one, and else the stock path's."""
    if not fast_path_allowed() or config.model_type not in KNOWN_FAMILIES:
        return StockBackbone
    # Imported here, so that the stock path still works if a library's upgrade breaks this import.
    from showharness.vlm.fast.backbone import FAST_BACKBONES

    return FAST_BACKBONES.get((config.model_type, config.text_config.model_type), StockBackbone)


def _require_image_text_model(name: str, config: Any) -> None:
    has_placeholder = getattr(config, "image_token_id", None) is not None
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or not has_placeholder:
        raise ShowHarnessError(
            f"{name} is a {config.model_type} model, which does not take pictures in a chat. "
            "Choose an image-text model, such as Qwen/Qwen3.5-2B or "
            "HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    if hasattr(config.get_text_config(), "cross_attention_layers"):
        raise ShowHarnessError(
            f"{name} reads pictures through cross-attention, which is not supported. Choose a "
            "model whose pictures become tokens of the prompt."
        )


def _require_picture_size(name: str, config: Any, picture_size: int) -> None:
    family = KNOWN_FAMILIES.get(config.model_type)
    if family and picture_size % family.pixels_per_token(config):
        raise ShowHarnessError(
            f"--picture-size must be a multiple of {family.pixels_per_token(config)} for {name}, "
            f"not {picture_size}."
        )


def _shorten(name: str, config: Any, depth: ModelDepth) -> None:
    """Change `config`, so that only the model's first layers are loaded."""
    if depth == FULL_DEPTH:
        return
    family = KNOWN_FAMILIES.get(config.model_type)
    if family is None:
        raise ShowHarnessError(
            f"{name} cannot be shortened to its first layers, as its type is {config.model_type}. "
            "Leave out --recipe small, or add --vision-layers 0 --language-layers 0."
        )
    _keep_first_layers(
        config.vision_config, family.vision_depth_key, depth.vision, "--vision-layers"
    )
    _keep_first_layers(config.text_config, "num_hidden_layers", depth.language, "--language-layers")


def _keep_first_layers(config: Any, depth_key: str, layers: int, flag: str) -> None:
    """Shorten the model in `config` to its first `layers` layers. 0 keeps them all."""
    require_range(flag, layers, 0, getattr(config, depth_key))
    if layers:
        setattr(config, depth_key, layers)
        if hasattr(config, "layer_types"):
            config.layer_types = config.layer_types[:layers]


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Stop transformers from listing every tensor that is missing or belongs to a dropped layer."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


@contextmanager
def _explain_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ShowHarnessError:
        raise
    except Exception as error:  # the libraries' errors share no base class
        require_not_lfs_pointer(*Path(name).glob("*.safetensors"), Path(name, "tokenizer.json"))
        message = f"Cannot load the model {name!r}: {one_line(error)}."
        if isinstance(error, DOWNLOAD_ERRORS) and not Path(name).is_dir():
            message += (
                " Check the name and the network, or download the model elsewhere and give its "
                "folder."
            )
        elif isinstance(error, SafetensorError):
            message += " Its weights are damaged. Download or copy them again."
        raise ShowHarnessError(message) from error
