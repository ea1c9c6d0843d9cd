"""Finds the corners of a reference picture again in a later one, by template matching."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from showharness.types import Picture

PICTURE_PX = 192
"""Pictures are resized to a square of this size. All other sizes in pixels refer to that square."""
MAX_CORNERS = 100
MIN_CORNER_QUALITY = 0.01
"""A corner is ignored if its score is under this fraction of the best corner's score."""
PATCH_RADIUS_PX = 7
"""A corner's patch reaches this far from it in each direction."""
PATCH_PX = 2 * PATCH_RADIUS_PX + 1
TOLERANCE_PX = 1
"""A corner that has moved no further than this is still in place."""
SEARCH_RADIUS_PX = 12
"""How far from its old position a corner is searched for."""
MIN_CORRELATION = 0.9
"""Two patches match if their normalised correlation is higher than this."""
NOISE_STD = 1.5
"""A patch whose grey levels deviate less than this has no corner, only the sensor's noise."""


class ReferenceCorners:
    """The corners of a reference picture, each with its patch. A blank picture has no corners."""

    def __init__(self, picture: Picture) -> None:
        import cv2

        grey = _small_grey(picture)
        corners = cv2.goodFeaturesToTrack(
            grey, MAX_CORNERS, MIN_CORNER_QUALITY, PATCH_RADIUS_PX, blockSize=PATCH_RADIUS_PX
        )
        positions = np.array([] if corners is None else corners, int).reshape(-1, 2)  # (x, y)
        patches = _extract_patches(grey, positions, 0)
        has_texture = patches.std(axis=(1, 2)) > NOISE_STD
        self._positions = positions[has_texture]
        self._patches = patches[has_texture]

    def __len__(self) -> int:
        return len(self._positions)

    def fraction_in_place(self, picture: Picture) -> float:
        """Return the fraction of the corners that are still in place in another picture.

        A corner is in place if it matches at its old position, and nowhere nearby matches better.
        """
        grey = _small_grey(picture)
        # First a cheap test, at the few offsets within the tolerance: (corners, y, x, patch, patch)
        surroundings = _extract_patches(grey, self._positions, TOLERANCE_PX)
        windows = sliding_window_view(surroundings, (PATCH_PX, PATCH_PX), (1, 2))
        correlations = np.einsum("nyxij,nij->nyx", _normalise(windows), _normalise(self._patches))
        matches = correlations.max((1, 2)) > MIN_CORRELATION
        # Then the full search, only for the corners that passed.
        centre = slice(SEARCH_RADIUS_PX - TOLERANCE_PX, SEARCH_RADIUS_PX + TOLERANCE_PX + 1)
        in_place = 0
        for scores in self._correlation_maps(grey, matches):
            if scores[centre, centre].max() == scores.max():
                in_place += 1
        return in_place / max(1, len(self))

    def fraction_moved_together(self, picture: Picture) -> float:
        """Return the largest fraction of the corners that moved by one common offset.

        A group counts only if it spans more than half the picture's width. A camera that has moved
        shifts such a group, but a moving hand or object is too small to do that.
        """
        all_corners = np.full(len(self), True)
        maps = np.array(self._correlation_maps(_small_grey(picture), all_corners))
        matches = maps.max(axis=(1, 2)) > MIN_CORRELATION
        offsets = np.array(
            [np.unravel_index(scores.argmax(), scores.shape) for scores in maps[matches]]
        )
        matched_x = self._positions[matches, 0]
        largest_group = 0
        for offset in offsets:
            group_x = matched_x[np.abs(offsets - offset).max(axis=1) <= TOLERANCE_PX]
            if np.ptp(group_x) > PICTURE_PX / 2:
                largest_group = max(largest_group, len(group_x))
        return largest_group / len(self)

    def _correlation_maps(self, grey: Picture, selected: NDArray[np.bool_]) -> list[NDArray[Any]]:
        """Return each selected corner's correlation at every offset within the search radius."""
        import cv2

        search_areas = _extract_patches(grey, self._positions[selected], SEARCH_RADIUS_PX)
        return [
            cv2.matchTemplate(area, patch, cv2.TM_CCOEFF_NORMED)
            for area, patch in zip(search_areas, self._patches[selected], strict=True)
        ]


def _extract_patches(grey: Picture, positions: NDArray[np.int_], margin_px: int) -> Picture:
    """Return the patch around each (x, y) position, enlarged by a margin on every side."""
    side = PATCH_PX + 2 * margin_px
    windows = sliding_window_view(np.pad(grey, PATCH_RADIUS_PX + margin_px, "edge"), (side, side))
    return windows[positions[:, 1], positions[:, 0]]


def _normalise(patches: Picture) -> NDArray[np.float32]:
    """Give each patch mean 0 and norm 1, so that the dot product of two is their correlation."""
    centred = patches - patches.mean(axis=(-2, -1), keepdims=True, dtype=np.float32)
    return np.asarray(centred / (np.linalg.norm(centred, axis=(-2, -1), keepdims=True) + 1e-6))


def _small_grey(picture: Picture) -> Picture:
    import cv2

    small = cv2.resize(picture, (PICTURE_PX, PICTURE_PX), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
