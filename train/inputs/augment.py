"""Random changes to a picture after which its recorded action is still right.

A picture is never mirrored or rotated here. `mirror.py` changes the action along with the picture.
"""

import numpy as np
from PIL import Image, ImageEnhance

from showharness.types import Picture

MAX_COLOUR_CHANGE = 0.3
"""Brightness, contrast and saturation each change by up to this share."""
MAX_CROP = 0.05
"""Up to this share of the width and the height is cut away."""


def augment_picture(picture: Picture, rng: np.random.Generator) -> Picture:
    """Return a picture of the same size, slightly cropped and with other lighting."""
    image = Image.fromarray(picture)
    side = 1 - rng.uniform(0, MAX_CROP)  # as a share of the whole picture, like `left` and `top`
    left, top = rng.uniform(0, 1 - side, 2)
    box = np.array([left, top, left + side, top + side]).clip(0, 1) * np.tile(image.size, 2)
    image = image.resize(image.size, Image.Resampling.BICUBIC, tuple(box))
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(1 - MAX_COLOUR_CHANGE, 1 + MAX_COLOUR_CHANGE))
    return np.array(image)
