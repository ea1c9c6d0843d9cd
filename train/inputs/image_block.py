"""The pictures whose features share one file of the feature cache (see `feature_cache.py`)."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from showharness.data.pictures import EncodedPictures
from showharness.train.inputs.augment import augment_picture, background_colour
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
        # Generators, so that only one picture at a time is in memory at its full size.
        pictures: Iterable[Picture]
        pictures = (EncodedPictures({self.camera: file})[self.camera] for file in self.files)
        if self.variant:
            pictures = self._augment([_shrink(picture, picture_size) for picture in pictures])
        if self.mirrored:
            pictures = (np.ascontiguousarray(np.fliplr(picture)) for picture in pictures)
        return [letterbox(picture, picture_size) for picture in pictures]

    def _augment(self, pictures: Sequence[Picture]) -> list[Picture]:
        # The pictures are the seed, so a variant is the same in every run and can be cached.
        digest = hashlib.sha256(b"".join(self.files)).digest()
        rng = np.random.default_rng([self.variant, self.mirrored, *digest])
        background = background_colour(pictures)
        return [augment_picture(picture, background, rng) for picture in pictures]


def _shrink(picture: Picture, size: int) -> Picture:
    """Scale a picture as `letterbox` does. Augmenting a small picture takes less time."""
    return np.array(ImageOps.contain(Image.fromarray(picture), (size, size)))
