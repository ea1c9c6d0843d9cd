"""The pictures whose features share one file of the feature cache (see `feature_cache.py`)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from showharness.data.schema import EncodedPictures
from showharness.train.inputs.augment import augment_picture
from showharness.types import Picture
from showharness.vlm.prompt import letterbox


@dataclass(frozen=True)
class ImageBlock:
    """One camera's pictures of consecutive steps, whose features share one file of the cache."""

    path: Path
    """The file in the feature cache."""
    camera: str
    files: Sequence[bytes]
    """The pictures, compressed as the dataset stores them."""
    variant: int
    """0 for the pictures as they were recorded, or the number of an augmented variant."""
    mirrored: bool

    def decode(self, picture_size: int) -> list[Picture]:
        """Return the pictures as the vision tower is given them."""
        return [
            letterbox(self._decode_one(file, picture_size), picture_size) for file in self.files
        ]

    def _decode_one(self, file: bytes, picture_size: int) -> Picture:
        picture = EncodedPictures({self.camera: file})[self.camera]
        if self.mirrored:
            picture = picture[:, ::-1].copy()
        if self.variant == 0:
            return picture
        # The picture itself is the seed, so a variant is the same in every run and can be cached.
        rng = np.random.default_rng([self.variant, self.mirrored, *hashlib.sha256(file).digest()])
        small = ImageOps.contain(Image.fromarray(picture), (picture_size, picture_size))
        return augment_picture(np.array(small), rng)
