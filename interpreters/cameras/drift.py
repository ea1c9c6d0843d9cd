"""Notices a camera that was bumped or swapped, from the picture that it took at calibration.

Objects and the arm move about, but if the camera has moved, no corner at all stays in place.
That holds only at home, where the arm is a landmark. Elsewhere, corners that are missing prove
nothing, and a drift is reported only if they are found in another camera or in another place.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from showharness.interpreters.cameras.corners import Corners
from showharness.types import Picture

LEAST_SHARE = 0.08
"""Of the corners, that must stay in place."""
CLEAR_SHARE = 2 * LEAST_SHARE
"""This many are not found by chance."""
MOVED, RESIZED = "has moved since calibration", "has another size or rotation than at calibration"


@dataclass(frozen=True)
class Drift:
    camera: str
    problem: str
    overlay: Picture
    """Then and now, half and half."""

    @property
    def swapped(self) -> bool:
        return self.problem not in (MOVED, RESIZED)

    @property
    def mend(self) -> str:
        if self.swapped:
            return "Exchange their `device` keys in the rig file."
        return "Put it back, or run `showharness rig calibrate --cameras`."

    def __str__(self) -> str:
        return f"The camera {self.camera} {self.problem}."


def find_drifts(
    now: Mapping[str, Picture],
    then: Mapping[str, Picture],
    settled: Collection[str],
    fixed: Collection[str] = (),
) -> list[Drift]:
    """`settled` cameras see the arms as at calibration. `fixed` ones do not ride on an arm."""
    corners = {name: Corners(picture) for name, picture in then.items()}
    shares = {a: {b: corners[b].share_in_place(now[a]) for b in then} for a in now}

    def problem(name: str) -> str | None:
        picture, lost = now[name], shares[name][name] < LEAST_SHARE
        for other in sorted(then.keys() - {name}):
            if _exchanged(name, other, shares) or (lost and _shows(picture, corners[other])):
                return f"shows what {other} did at calibration: they are swapped"
        if picture.shape != then[name].shape:
            return RESIZED
        if not (lost and corners[name]):
            return None
        shifted = name in fixed and corners[name].share_shifted(picture) > CLEAR_SHARE
        return MOVED if name in settled or shifted else None

    found = ((name, problem(name)) for name in now)
    return [Drift(name, why, _overlay(now[name], then[name])) for name, why in found if why]


def _shows(picture: Picture, corners: Corners) -> bool:
    """In any rotation, as a swapped camera gets the other's `rotation`."""
    return any(corners.share_in_place(np.rot90(picture, k)) > CLEAR_SHARE for k in range(4))


def _exchanged(a: str, b: str, shares: Mapping[str, Mapping[str, float]]) -> bool:
    """Two wrist cameras see the same fingers, so each fits both pictures. One fits far better."""
    if b not in shares:
        return False
    return min(shares[a][b] - shares[b][b], shares[b][a] - shares[a][a]) > CLEAR_SHARE


def _overlay(now: Picture, then: Picture) -> Picture:
    return now // 2 + then // 2 if now.shape == then.shape else now
