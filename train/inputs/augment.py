"""Random changes to a picture after which its recorded action is still right.

Each change stands for something that differs from day to day in a lab: where a camera is mounted,
what lies on the table, and the light.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from showharness.types import Picture

MAX_SHIFT = 0.04
"""The picture moves by up to this share of its side, along each axis."""
MAX_TURN_AND_ZOOM = 0.06
"""The picture turns by up to this many radians, and grows or shrinks by up to this share."""
BACKGROUND_CHANCE = 0.5
"""The share of pictures whose background is replaced by a random pattern."""
BACKGROUND_TOLERANCE = 0.05
"""A pixel is background if no channel differs more from its colour. Channels run from 0 to 1."""
MAX_LOG_BRIGHTNESS = 0.35
MAX_LOG_TINT = 0.1
MAX_BRIGHTNESS_OFFSET = 0.05

Pixels = NDArray[np.floating]
"""A picture shaped (height, width, 3), with values from 0 to 1."""


def background_colour(pictures: Sequence[Picture]) -> Pixels:
    """Return the median colour of one camera's pictures, which is usually the table's.

    One picture is not enough, because a plate that is seen from close by can fill it.
    """
    pixels = np.concatenate([picture[::8, ::8].reshape(-1, 3) for picture in pictures])
    colour: Pixels = np.median(pixels, axis=0).astype(np.float32) / 255
    return colour


def augment_picture(picture: Picture, background: Pixels, rng: np.random.Generator) -> Picture:
    """Return a picture of the same size, from a slightly moved camera and with other colours."""
    pixels: Pixels = _move_camera(picture, rng) / np.float32(255)
    if rng.random() < BACKGROUND_CHANCE:
        pixels = _replace_background(pixels, background, rng)
    log_gain = MAX_LOG_BRIGHTNESS * rng.uniform(-1, 1) + MAX_LOG_TINT * rng.uniform(-1, 1, 3)
    pixels = pixels * np.exp(log_gain) + MAX_BRIGHTNESS_OFFSET * rng.uniform(-1, 1)
    return (255 * pixels).round().clip(0, 255).astype(np.uint8)


def _move_camera(picture: Picture, rng: np.random.Generator) -> Picture:
    """Shift, turn and zoom a picture. Its edge pixels are repeated where it leaves a gap."""
    size = np.array(picture.shape[1::-1])  # width and height
    margin = int(size.max()) // 4
    padded = np.pad(picture, ((margin, margin), (margin, margin), (0, 0)), "edge")
    angle, zoom = rng.uniform(-MAX_TURN_AND_ZOOM, MAX_TURN_AND_ZOOM, 2)
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = (1 + zoom) * np.array([[cos, -sin], [sin, cos]])
    centre = size * (0.5 + rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2)) + margin
    # Pillow takes the map from a pixel of the result to a pixel of the source.
    to_source = np.column_stack([matrix, centre - matrix @ size / 2]).flatten().tolist()
    moved = Image.fromarray(padded).transform(
        tuple(size), Image.Transform.AFFINE, to_source, Image.Resampling.BILINEAR
    )
    return np.array(moved)


def _replace_background(pixels: Pixels, background: Pixels, rng: np.random.Generator) -> Pixels:
    """Paint a random pattern over the pixels that have the colour `background`."""
    distance = np.abs(pixels - background).max(axis=2, keepdims=True)
    weight = (2 - distance / BACKGROUND_TOLERANCE).clip(0, 1)  # fades out over a second tolerance
    pattern = _random_pattern(pixels.shape[0], pixels.shape[1], rng) / np.float32(255)
    replaced: Pixels = pixels + weight * (pattern - pixels)
    return replaced


def _random_pattern(height: int, width: int, rng: np.random.Generator) -> Picture:
    """Return coarse noise around one random colour, with either sharp or smooth edges."""
    cells = rng.integers(3, 17)
    colour = rng.uniform(0.35, 0.85) + rng.uniform(-0.2, 0.2, 3)
    noise = rng.uniform(-1, 1, (cells, cells, 1)) + rng.uniform(-0.3, 0.3, (cells, cells, 3))
    grid = (255 * (colour + rng.uniform(0, 0.2) * noise)).clip(0, 255).astype(np.uint8)
    edges = (Image.Resampling.NEAREST, Image.Resampling.BILINEAR)[rng.integers(2)]
    return np.array(Image.fromarray(grid).resize((width, height), edges))
