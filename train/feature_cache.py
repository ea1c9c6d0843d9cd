"""The vision tower is frozen, so each picture is encoded once, ever."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HOME
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from showharness.types import Picture
from showharness.vlm.backbone import Backbone

ENCODE_BATCH = 16


def cache_folder() -> Path:
    return Path(os.environ.get("SHOWHARNESS_CACHE") or Path(HF_HOME) / "showharness") / "features"


class FeatureCache:
    """Memory-mapped files, one an episode, named by a hash of the pixels and the model."""

    def __init__(self, backbone: Backbone, folder: Path) -> None:
        self._backbone, self._folder = backbone, folder
        self._model = hashlib.sha256(backbone.processor.image_processor.to_json_string().encode())
        language = set(backbone.language_model.parameters())
        for weight in backbone.model.model.parameters():
            if weight not in language:
                self._model.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        folder.mkdir(parents=True, exist_ok=True)

    def store(self, pictures: Sequence[Picture]) -> Path:
        key = self._model.copy()
        for picture in pictures:
            key.update(repr(picture.shape).encode() + picture.tobytes())
        path = self._folder / f"{key.hexdigest()[:32]}.safetensors"
        if not path.exists():
            starts = range(0, len(pictures), ENCODE_BATCH)
            parts = [self._backbone.encode(pictures[i : i + ENCODE_BATCH]).cpu() for i in starts]
            partial = path.with_suffix(f".{os.getpid()}.partial")
            save_file({"features": torch.cat(parts)}, partial)
            partial.replace(path)
        return path


def read_features(path: Path, pictures: slice) -> Tensor:
    with safe_open(path, "pt") as file:
        features: Tensor = file.get_slice("features")[pictures]
        return features
