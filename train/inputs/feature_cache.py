"""Stores the vision tower's output on disk. The tower is frozen, so a picture is encoded once.

If the connector is trained, the cache holds its input. On the stock path the tower runs in every
step, and the cache holds the decoded pictures.
"""

import hashlib
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from showharness.errors import ShowHarnessError
from showharness.files import atomic_write
from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import cache_root

CACHE_VERSION = 1
"""Increase this when pictures are encoded in another way, so that no older file is used."""
PIXELS_PER_BATCH = {"cpu": 4 * 256**2, "cuda": 64 * 256**2}
"""The number of pixels that the vision tower is given at once, on each kind of device."""


def cache_folder() -> Path:
    """Return the folder of the feature cache, which all runs share."""
    return cache_root() / "features"


class FeatureCache:
    """Files of picture features, each named by a hash of its pictures, their size and the model."""

    def __init__(self, backbone: Backbone, folder: Path) -> None:
        self._backbone = backbone
        self.picture_size = backbone.picture_size
        self.folder = folder
        # Hash everything that affects the features, except the pictures, which `path` adds.
        preprocessing = backbone.processor.image_processor.to_json_string()
        self._model_hash = hashlib.sha256(
            f"{CACHE_VERSION} {self.picture_size} {preprocessing}".encode()
        )
        for weight in backbone.encoder_weights():
            self._model_hash.update(_raw_bytes(weight))
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, sources: Iterable[bytes]) -> Path:
        """Return the cache file for the pictures that `sources` identify, such as their PNGs."""
        key = self._model_hash.copy()
        for source in sources:
            key.update(len(source).to_bytes(8) + source)
        return self.folder / f"{key.hexdigest()[:32]}.safetensors"

    def require_room(self, pictures: int) -> None:
        """Refuse a run whose features would not fit on the disk, even if the cache were empty."""
        black = np.zeros((self.picture_size, self.picture_size, 3), np.uint8)
        needed = pictures * self._backbone.encode([black]).nbytes
        room = shutil.disk_usage(self.folder).free
        if needed > room:
            room += sum(file.stat().st_size for file in self.folder.glob("*.safetensors"))
        if needed > room:
            raise ShowHarnessError(
                f"The encoded pictures need about {needed / 1e9:.1f} GB, but {self.folder} has "
                f"room for {room / 1e9:.1f} GB. Set SHOWHARNESS_CACHE to a folder on a larger "
                "disk. Or start a new run with fewer --cameras, --augment 0 or --mirror off."
            )

    def is_valid(self, path: Path) -> bool:
        """Return whether the file exists, is undamaged, and was written under this name."""
        try:
            with safe_open(path, "pt") as file:
                return bool(
                    file.metadata() == _integrity_metadata(path, file.get_tensor("features"))
                )
        except (OSError, SafetensorError):
            return False

    def write(self, path: Path, pictures: Sequence[Picture]) -> None:
        """Encode the pictures, and store their features in `path`."""
        pixels = PIXELS_PER_BATCH[self._backbone.model.device.type]
        batch_size = max(1, pixels // self.picture_size**2)
        batches = [
            self._backbone.encode(pictures[start : start + batch_size])
            for start in range(0, len(pictures), batch_size)
        ]
        features = torch.cat(batches).cpu()
        with atomic_write(path) as file:
            file.write(save({"features": features}, _integrity_metadata(path, features)))


def read_features(path: Path, index: int) -> Tensor:
    """Return the features of one picture in a cache file."""
    try:
        with safe_open(path, "pt") as file:
            features: Tensor = file.get_slice("features")[index]
            return features.clone()  # a view would keep the file mapped in memory
    except (OSError, SafetensorError) as error:
        raise ShowHarnessError(
            f"The cached features in {path} were removed during the run. Add --resume to continue."
        ) from error


def _integrity_metadata(path: Path, features: Tensor) -> dict[str, str]:
    """Return the metadata that `is_valid` checks. Its key, `seal`, holds a name and a checksum."""
    checksum = zlib.crc32(_raw_bytes(features))
    return {"seal": f"{path.name} {features.dtype} {tuple(features.shape)} {checksum}"}


def _raw_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().flatten().view(torch.uint8).numpy().data
