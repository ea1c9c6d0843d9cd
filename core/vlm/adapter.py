"""Puts a stored adapter's weights into a model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from showharness.errors import ShowHarnessError, reason
from showharness.vlm.backbone import Backbone
from showharness.vlm.loading import load_backbone
from showharness.vlm.manifest import WEIGHTS, Manifest


def load_merged(folder: Path, manifest: Manifest, device: torch.device) -> Backbone:
    """The tuned model with no LoRA layers left, from an adapter or an export."""
    size = manifest.prompt.picture_size
    if manifest.merged:
        return load_backbone(str(folder), device, size)
    backbone = load_backbone(
        manifest.base_model, device, size, revision=manifest.base_revision, depth=manifest.depth
    )
    with _explained(folder, manifest), warnings.catch_warnings(action="ignore"):
        peft = PeftModel.from_pretrained(backbone.model, str(folder), torch_device=str(device))
        _require_same_layers(peft, folder)
        peft.merge_and_unload()
    return backbone


def load_weights(peft: PeftModel, folder: Path, manifest: Manifest) -> None:
    with _explained(folder, manifest):
        _require_same_layers(peft, folder)
        set_peft_model_state_dict(peft, load_file(folder / WEIGHTS))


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
