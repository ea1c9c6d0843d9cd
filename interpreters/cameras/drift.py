"""Notices a camera that was bumped or swapped, from the picture that it took at calibration.

Objects and the arm move about, but if the camera has moved, no corner at all stays in place.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from showharness.types import Picture

SIZE, CORNERS = 192, 100
"""Pictures are compared at this size, at up to so many corners."""
PATCH, SLACK, REACH = 7, 1, 12
"""In pixels: half a corner's patch, how far off it may be, and how far it is sought."""
ALIKE = 0.9
LEAST_SHARE = 0.08
"""Of the corners, that must stay in place."""


@dataclass(frozen=True)
class Drift:
    camera: str
    problem: str
    overlay: Picture
    """Then and now, half and half."""

    def __str__(self) -> str:
        return f"The camera {self.camera} {self.problem}."


def find_drift(camera: str, now: Picture, then: Mapping[str, Picture]) -> Drift | None:
    if now.shape != then[camera].shape:
        return Drift(camera, "has another size or rotation than at calibration", now)
    if _share_in_place(then[camera], now) >= LEAST_SHARE:
        return None
    others = (name for name in then if name != camera)
    if swapped := next((n for n in others if _share_in_place(then[n], now) > 2 * LEAST_SHARE), ""):
        problem = f"shows what {swapped} did at calibration: they are swapped"
    else:
        problem = "has moved since calibration"
    return Drift(camera, problem, now // 2 + then[camera] // 2)


def _share_in_place(then: Picture, now: Picture) -> float:
    import cv2

    before, after = (
        cv2.cvtColor(cv2.resize(p, (SIZE, SIZE), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)
        for p in (then, now)
    )
    corners = cv2.goodFeaturesToTrack(before, CORNERS, 0.01, PATCH, blockSize=PATCH)
    if corners is None:
        return 0
    side, reach, stayed = 2 * PATCH + 1, 2 * REACH, 0
    before, after = np.pad(before, PATCH, "edge"), np.pad(after, PATCH + REACH, "edge")
    for x, y in corners.reshape(-1, 2).astype(int):
        patch = before[y : y + side, x : x + side]
        around = after[y : y + side + reach, x : x + side + reach]
        scores = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
        here = scores[REACH - SLACK : REACH + SLACK + 1, REACH - SLACK : REACH + SLACK + 1].max()
        stayed += here > ALIKE and here == scores.max()
    return stayed / len(corners)
