"""Puts a stored adapter's weights into a model."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Literal

import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from pydantic import BaseModel, Field, TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from showharness.errors import ShowHarnessError, reason
from showharness.files import read_file
from showharness.text import read_text
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import locate_base, require_same_base
from showharness.vlm.loading import load_backbone
from showharness.vlm.manifest import MANIFEST, PEFT_CONFIG, WEIGHTS, Manifest
from showharness.vlm.tokens import Tokens


def load_merged(folder: Path, manifest: Manifest, device: torch.device) -> Backbone:
    """The tuned model with no LoRA layers left, from an adapter or an export."""
    size = manifest.prompt.picture_size
    if manifest.merged:
        return _checked(load_backbone(str(folder), device, size), folder, manifest)
    config, base = read_config(folder), locate_base(manifest)
    backbone = load_backbone(
        base, device, size, revision=manifest.base_revision, depth=manifest.depth
    )
    require_same_base(manifest, base)
    with _explained(folder, manifest), warnings.catch_warnings(action="ignore"):
        peft = PeftModel.from_pretrained(
            backbone.model, str(folder), config=config, torch_device=str(device)
        )
        _require_same_layers(peft, folder)
        peft.merge_and_unload()
    return _checked(backbone, folder, manifest)


class _StatedLora(BaseModel):
    """PEFT would fill these in with its own defaults, which change every answer."""

    peft_type: Literal["LORA"]
    r: int = Field(gt=0)
    lora_alpha: float = Field(gt=0)
    target_modules: list[str] | str


def read_config(folder: Path) -> LoraConfig:
    read_file(TypeAdapter(_StatedLora), path := folder / PEFT_CONFIG, "Copy it again")
    try:
        config: LoraConfig = LoraConfig.from_peft_type(**json.loads(read_text(path)))
    except (TypeError, ValueError) as error:
        raise ShowHarnessError(f"{path} is not valid: {reason(error)}. Copy it again.") from error
    return config


def load_weights(backbone: Backbone, peft: PeftModel, folder: Path, manifest: Manifest) -> None:
    _checked(backbone, folder, manifest)
    with _explained(folder, manifest):
        _require_same_layers(peft, folder)
        set_peft_model_state_dict(peft, load_file(folder / WEIGHTS))


def _checked(backbone: Backbone, folder: Path, manifest: Manifest) -> Backbone:
    """Whether the prompt fits the model, where the manifest alone cannot tell."""
    spec, tokens = manifest.prompt, Tokens(backbone.processor.tokenizer, manifest.prompt)
    features = (spec.picture_size // backbone.picture_step) ** 2
    places = spec.picture.count(backbone.processor.image_token)
    names = [tokens.unit(unit, 0) for unit in spec.spellings]
    if places != features:
        fault = f"picture_size gives {features} tokens, but picture has places for {places}"
    elif any(a == b[: len(a)] for a, b in permutations(names, 2)):
        fault = "the spelling of one unit is the beginning of another's"
    else:
        return backbone
    raise ShowHarnessError(f"{folder / MANIFEST} is not valid: {fault}. Restore it.")


def _require_same_layers(peft: PeftModel, folder: Path) -> None:
    """PEFT goes on without the weights that it cannot place, and leaves an untuned model."""
    expected = get_peft_model_state_dict(peft, save_embedding_layers=False)
    with safe_open(folder / WEIGHTS, "pt") as file:
        if strangers := sorted(set(file.keys()) ^ set(expected)):
            raise ValueError(f"only one of them has {strangers[0]}")


@contextmanager
def _explained(folder: Path, manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, RuntimeError) as error:
        raise ShowHarnessError(
            f"Cannot load the adapter {folder} onto {manifest.base_model}: {reason(error)}. "
            "Copy the adapter again, or train it again."
        ) from error
