"""Finds the corners of one picture again in another."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from showharness.types import Picture

SIZE, CORNERS = 192, 100
"""Pictures are compared at this size, at up to so many corners."""
PATCH, SLACK, REACH = 7, 1, 12
"""In pixels: half a corner's patch, how far off it may be, and how far it is sought."""
SIDE = 2 * PATCH + 1
ALIKE = 0.9
NOISE = 1.5
"""A patch whose grey levels deviate by less than this has no corner, only the sensor's noise."""


class Corners:
    """A picture of a blank surface has none."""

    def __init__(self, picture: Picture) -> None:
        import cv2

        grey = _grey(picture)
        found = cv2.goodFeaturesToTrack(grey, CORNERS, 0.01, PATCH, blockSize=PATCH)
        places = np.array([] if found is None else found, int).reshape(-1, 2)
        patches = _around(grey, places, 0)
        clear = patches.std(axis=(1, 2)) > NOISE
        self._places, self._patches = places[clear], patches[clear]

    def __len__(self) -> int:
        return len(self._places)

    def share_in_place(self, picture: Picture) -> float:
        """A corner stays if it is alike in its own place, and fits no better anywhere near."""
        grey, near = _grey(picture), slice(REACH - SLACK, REACH + SLACK + 1)
        here = sliding_window_view(_around(grey, self._places, SLACK), (SIDE, SIDE), (1, 2))
        alike = np.einsum("nyxij,nij->nyx", _unit(here), _unit(self._patches)).max((1, 2)) > ALIKE
        stayed = sum(one[near, near].max() == one.max() for one in self._scores(grey, alike))
        return int(stayed) / max(1, len(self))

    def share_shifted(self, picture: Picture) -> float:
        """The share that has moved as one across half the picture, which no hand or object does."""
        scores = np.array(self._scores(_grey(picture), np.full(len(self), True)))
        found = scores.max(axis=(1, 2)) > ALIKE
        offsets = np.array([np.unravel_index(one.argmax(), one.shape) for one in scores[found]])
        xs = self._places[found, 0]
        groups = (xs[np.abs(offsets - one).max(axis=1) <= SLACK] for one in offsets)
        return max((len(xs) for xs in groups if np.ptp(xs) > SIZE / 2), default=0) / len(self)

    def _scores(self, grey: Picture, chosen: NDArray[np.bool_]) -> list[NDArray[Any]]:
        """For each chosen corner, how alike the picture is at every offset within reach."""
        import cv2

        pairs = zip(_around(grey, self._places[chosen], REACH), self._patches[chosen], strict=True)
        return [cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED) for pair in pairs]


def _around(grey: Picture, places: NDArray[np.int_], margin: int) -> Picture:
    """The patch at each place, with a margin."""
    side = SIDE + 2 * margin
    windows = sliding_window_view(np.pad(grey, PATCH + margin, "edge"), (side, side))
    return windows[places[:, 1], places[:, 0]]


def _unit(patches: Picture) -> NDArray[np.float32]:
    """Scaled so that the sum of the product of two is their correlation."""
    centred = patches - patches.mean(axis=(-2, -1), keepdims=True, dtype=np.float32)
    return np.asarray(centred / (np.linalg.norm(centred, axis=(-2, -1), keepdims=True) + 1e-6))


def _grey(picture: Picture) -> Picture:
    import cv2

    small = cv2.resize(picture, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
