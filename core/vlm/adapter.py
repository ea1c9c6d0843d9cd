"""Loads a trained LoRA adapter onto its base model, and checks that the two fit together."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from pydantic import BaseModel, Field, TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from showharness.errors import ShowHarnessError, one_line
from showharness.files import read_json, require_not_lfs_pointer
from showharness.text import read_text
from showharness.vlm.adapter_base import load_adapter_base
from showharness.vlm.backbone import Backbone
from showharness.vlm.loading import load_backbone
from showharness.vlm.manifest import PEFT_CONFIG_FILE, WEIGHTS_FILE, Manifest
from showharness.vlm.prompt_fit import require_prompt_fits

MAX_RANK = 1024
"""PEFT allocates the layers before it reads their weights, so a false rank can fill memory."""


def load_merged_model(
    folder: Path, manifest: Manifest, device: torch.device, base_model: str | None = None
) -> Backbone:
    """Load a tuned model for inference, with its LoRA weights merged into the base weights.

    `folder` holds either an adapter or an export. An export is a whole model, already merged.
    `base_model` is the folder or Hub id of an adapter's base model, if it has moved.
    """
    if manifest.merged:
        backbone = load_backbone(str(folder), device, manifest.prompt.picture_size)
    else:
        config = read_lora_config(folder)
        backbone = load_adapter_base(manifest, device, base_model)
        with _explain_load_errors(folder, manifest), warnings.catch_warnings(action="ignore"):
            peft = PeftModel.from_pretrained(
                backbone.model, str(folder), config=config, torch_device=str(device)
            )
            _require_same_layers(peft, folder)
            peft.merge_and_unload()  # changes `backbone.model` in place
    require_prompt_fits(backbone, folder, manifest)
    return backbone


class _RequiredLoraKeys(BaseModel):
    """The keys that a LoRA configuration must have.

    PEFT would silently use its own default for a missing key, which changes every answer.
    """

    peft_type: Literal["LORA"]
    r: int = Field(gt=0, le=MAX_RANK)
    lora_alpha: float = Field(gt=0)
    target_modules: list[str] | str
    rank_pattern: dict[str, Annotated[int, Field(gt=0, le=MAX_RANK)]] | None = None


def read_lora_config(folder: Path) -> LoraConfig:
    """Read and check the LoRA configuration in an adapter's folder."""
    path = folder / PEFT_CONFIG_FILE
    read_json(TypeAdapter(_RequiredLoraKeys), path, "Copy it again")
    try:
        config: LoraConfig = LoraConfig.from_peft_type(**json.loads(read_text(path)))
    except (TypeError, ValueError) as error:
        raise ShowHarnessError(f"{path} is not valid: {one_line(error)}. Copy it again.") from error
    return config


def load_adapter_weights(
    backbone: Backbone, peft: PeftModel, folder: Path, manifest: Manifest
) -> None:
    """Copy an adapter's weights into the LoRA layers of `peft`, so that training can continue."""
    require_prompt_fits(backbone, folder, manifest)
    with _explain_load_errors(folder, manifest):
        _require_same_layers(peft, folder)
        set_peft_model_state_dict(peft, load_file(folder / WEIGHTS_FILE))


def _require_same_layers(peft: PeftModel, folder: Path) -> None:
    """Check that the weights file and the model have exactly the same LoRA layers.

    PEFT skips weights that match no layer, which would silently leave an untuned model.
    """
    expected = get_peft_model_state_dict(peft, save_embedding_layers=False)
    with safe_open(folder / WEIGHTS_FILE, "pt") as file:
        unmatched = sorted(set(file.keys()) ^ set(expected))
    if unmatched:
        raise ValueError(f"only one of them has {unmatched[0]}")


@contextmanager
def _explain_load_errors(folder: Path, manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except (torch.AcceleratorError, torch.OutOfMemoryError) as error:  # the files are not at fault
        raise ShowHarnessError(f"Cannot load the adapter {folder}: {one_line(error)}.") from error
    except (SafetensorError, ValueError, RuntimeError) as error:
        require_not_lfs_pointer(*folder.glob("*.safetensors"))
        raise ShowHarnessError(
            f"Cannot load the adapter {folder} onto {manifest.base_model}: {one_line(error)}. "
            "Copy the adapter again, or train it again."
        ) from error
