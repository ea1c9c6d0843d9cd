"""The pictures whose features share one file of the feature cache (see `feature_cache.py`)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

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
        pictures = map(self._decode_one, self.files)
        if self.mirrored:
            pictures = map(np.fliplr, pictures)
        return [letterbox(np.ascontiguousarray(picture), picture_size) for picture in pictures]

    def _decode_one(self, file: bytes) -> Picture:
        picture = EncodedPictures({self.camera: file})[self.camera]
        if self.variant == 0:
            return picture
        # The picture itself is the seed, so a variant is the same in every run and can be cached.
        rng = np.random.default_rng([self.variant, *hashlib.sha256(file).digest()])
        return augment_picture(picture, rng)
