"""Computes the statistics that LeRobot uses to normalise each feature."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from showharness.units import DEFAULT_STEP_M, DEFAULT_STEP_RAD

Array = NDArray[Any]
PERCENTILES = (1, 10, 50, 90, 99)
NOISE_SHARE = 0.1
"""A standard deviation below this share of a dimension's scale is only the arm's tracking error."""
POSE_SCALE = (DEFAULT_STEP_M,) * 3 + (math.sin(DEFAULT_STEP_RAD / 2),) * 4
"""How much one step changes x, y and z, and each of the four numbers of the quaternion."""
ARM_SCALES = {"observation.state": (*POSE_SCALE, DEFAULT_STEP_M), "action": (*POSE_SCALE, 0.5)}
"""The size of a real change (not noise) in each of one arm's numbers. The last number is the
gripper's width in metres for a state, and its closed flag, 0 or 1, for an action."""
PICTURE_SCALE = 0.1
"""The size of a real change in a pixel, whose values run from 0 to 1."""


def feature_statistics(name: str, samples: Array, frames: int) -> dict[str, Any]:
    """Return the statistics of a feature, from samples that are stacked along the first axis."""
    if samples.dtype == np.uint8:
        return safe_statistics(samples / 255, frames, PICTURE_SCALE)
    scale = np.resize(ARM_SCALES.get(name, 0), samples.shape[1])  # repeated for a second arm
    return safe_statistics(samples.astype(float), frames, scale)


def safe_statistics(values: Array, frames: int, scale: Array | float) -> dict[str, Any]:
    """Return statistics along the first axis, widened where they would magnify noise.

    LeRobot divides by the standard deviation, or by the width of a range, even if that number is
    tiny. So a dimension that hardly varies gets `scale` as its spread. And two percentiles that are
    too close, as when the gripper seldom turns, are replaced by the next wider range.

    Args:
        frames: The number of frames that the values were sampled from.
        scale: The size of a real change in each dimension.
    """
    stats = {
        "min": values.min(axis=0),
        "max": values.max(axis=0),
        "mean": values.mean(axis=0),
        "std": values.std(axis=0),
    }
    for percentile in PERCENTILES:
        stats[f"q{percentile:02}"] = np.percentile(values, percentile, axis=0)

    mean = stats["mean"]
    is_constant = stats["std"] < NOISE_SHARE * scale
    stats["std"] = np.where(is_constant, scale, stats["std"])
    stats["min"] = np.where(is_constant, np.minimum(stats["min"], mean - scale), stats["min"])
    stats["max"] = np.where(is_constant, np.maximum(stats["max"], mean + scale), stats["max"])

    # The outer pair comes first, because the inner pair may fall back on it.
    ranges = [("q01", "q99", "min", "max"), ("q10", "q90", "q01", "q99")]
    for low, high, wider_low, wider_high in ranges:
        is_narrow = is_constant | (stats[high] - stats[low] < scale / 2)
        stats[low] = np.where(is_narrow, stats[wider_low], stats[low])
        stats[high] = np.where(is_narrow, stats[wider_high], stats[high])
    return {name: value.tolist() for name, value in stats.items()} | {"count": [frames]}
