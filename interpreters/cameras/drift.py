"""Notices a camera that was bumped or swapped, from the picture that it took at calibration."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from showharness.types import Picture

SIZE = 128
MAX_SHIFT = 0.02
"""As a share of the picture."""
LEAST_MATCH = 0.15
"""The phase correlation's peak is 1 for the same picture, and under this for another view."""


@dataclass(frozen=True)
class Drift:
    camera: str
    problem: str
    overlay: Picture
    """Then and now, half and half."""

    def __str__(self) -> str:
        return f"The camera {self.camera} {self.problem}."


def find_drift(camera: str, now: Picture, then: Mapping[str, Picture]) -> Drift | None:
    """It follows whatever has stayed in place, so that other objects on the table do no harm."""
    if now.shape != then[camera].shape:
        return Drift(camera, "has another size or rotation than at calibration", now)
    matches = {name: _match(picture, now) for name, picture in then.items()}
    match, shift = matches[camera]
    best = max(matches, key=lambda name: matches[name][0])
    if best != camera and matches[best][0] > max(LEAST_MATCH, 2 * match):
        problem = f"shows what {best} did at calibration: they are swapped"
    elif match < LEAST_MATCH:
        problem = "shows another view than at calibration"
    elif shift > MAX_SHIFT:
        problem = f"has moved by {shift:.0%} of its picture since calibration"
    else:
        return None
    return Drift(camera, problem, now // 2 + then[camera] // 2)


def _match(then: Picture, now: Picture) -> tuple[float, float]:
    import cv2

    def edges(picture: Picture) -> Any:
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)

    window = cv2.createHanningWindow((SIZE, SIZE), cv2.CV_32F)
    shift, match = cv2.phaseCorrelate(edges(then), edges(now), window)
    return match, math.hypot(*shift) / SIZE
