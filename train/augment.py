"""Changes to a picture that leave its label true. Nothing is mirrored or turned."""

import numpy as np
from PIL import Image, ImageEnhance

from showharness.types import Picture

LIGHT = 0.3
"""Brightness, contrast and saturation change by up to this share."""
CROP = 0.05
"""Up to this share of the width and the height is cut away."""


def augmented(picture: Picture, dice: np.random.Generator) -> Picture:
    image, kept = Image.fromarray(picture), 1 - dice.uniform(0, CROP)
    left, top = dice.uniform(0, 1 - kept, 2)
    box = np.array([left, top, left + kept, top + kept]).clip(0, 1) * np.tile(image.size, 2)
    image = image.resize(image.size, Image.Resampling.BICUBIC, tuple(box))
    for enhance in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhance(image).enhance(dice.uniform(1 - LIGHT, 1 + LIGHT))
    return np.array(image)
