"""The vision tower is frozen, so each picture is encoded once, ever."""

import hashlib
import secrets
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from showharness.errors import ShowHarnessError
from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import cache_root
from showharness.vlm.encoder import Encoder

VERSION = 1
"""Of how pictures become features. Raising it leaves every older file unused."""
ENCODE_PIXELS = {"cpu": 4 * 256**2, "cuda": 64 * 256**2}
"""As many pictures are encoded at once as hold this many."""


def cache_folder() -> Path:
    return cache_root() / "features"


class FeatureCache:
    """Memory-mapped files, each named by a hash of its pictures, their size and the model."""

    def __init__(self, backbone: Backbone, size: int, folder: Path) -> None:
        self._backbone, self.size, self.folder = backbone, size, folder
        processing = backbone.processor.image_processor.to_json_string()
        self._model = hashlib.sha256(f"{VERSION} {size} {processing}".encode())
        language = set(backbone.language_model.parameters())
        for weight in backbone.model.model.parameters():
            if weight not in language:
                self._model.update(_bytes(weight))
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, sources: Iterable[bytes]) -> Path:
        """For the pictures that these bytes determine."""
        key = self._model.copy()
        for source in sources:
            key.update(len(source).to_bytes(8) + source)
        return self.folder / f"{key.hexdigest()[:32]}.safetensors"

    def holds(self, path: Path) -> bool:
        """Whether the file is there, whole, and the one that was written under this name."""
        try:
            with safe_open(path, "pt") as file:
                return bool(file.metadata() == _seal(path, file.get_tensor("features")))
        except (OSError, SafetensorError):
            return False

    def write(self, path: Path, pictures: Sequence[Picture]) -> None:
        size = max(1, ENCODE_PIXELS[self._backbone.model.device.type] // self.size**2)
        parts = [self._encode(pictures[i : i + size]) for i in range(0, len(pictures), size)]
        features = torch.cat(parts).cpu()
        partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
        try:
            partial.write_bytes(save({"features": features}, _seal(path, features)))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @cached_property
    def _encode(self) -> Encoder:
        return Encoder(self._backbone, self.size)


def read_features(path: Path, picture: int) -> Tensor:
    try:
        with safe_open(path, "pt") as file:
            features: Tensor = file.get_slice("features")[picture]
            return features.clone()  # so that the file is mapped no longer
    except (OSError, SafetensorError) as error:
        raise ShowHarnessError(
            f"The cached features in {path} were removed during the run. Add --resume to go on."
        ) from error


def _seal(path: Path, features: Tensor) -> dict[str, str]:
    checksum = zlib.crc32(_bytes(features))
    return {"seal": f"{path.name} {features.dtype} {tuple(features.shape)} {checksum}"}


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().flatten().view(torch.uint8).numpy().data
