"""Finds the corners of one picture again in another."""

import numpy as np
from numpy.typing import NDArray

from showharness.types import Picture

SIZE, CORNERS = 192, 100
"""Pictures are compared at this size, at up to so many corners."""
PATCH, SLACK, REACH = 7, 1, 12
"""In pixels: half a corner's patch, how far off it may be, and how far it is sought."""
ALIKE = 0.9
NOISE = 1.5
"""A patch whose grey levels deviate by less than this has no corner, only the sensor's noise."""


class Corners:
    """A picture of a blank surface has none."""

    def __init__(self, picture: Picture) -> None:
        import cv2

        grey, side = _grey(picture), 2 * PATCH + 1
        found = cv2.goodFeaturesToTrack(grey, CORNERS, 0.01, PATCH, blockSize=PATCH)
        places = [] if found is None else found.reshape(-1, 2).astype(int).tolist()
        padded = np.pad(grey, PATCH, "edge")
        patches = {(x, y): padded[y : y + side, x : x + side] for x, y in places}
        self._patches = {place: patch for place, patch in patches.items() if patch.std() > NOISE}

    def __len__(self) -> int:
        return len(self._patches)

    def share_in_place(self, picture: Picture) -> float:
        _, offsets = self._find(picture)
        return int((np.abs(offsets).max(axis=1) <= SLACK).sum()) / max(1, len(self))

    def share_shifted(self, picture: Picture) -> float:
        """The share that has moved as one across half the picture, which no hand or object does."""
        places, offsets = self._find(picture)
        groups = (places[np.abs(offsets - one).max(axis=1) <= SLACK] for one in offsets)
        wide = [len(group) for group in groups if np.ptp(group[:, 0]) > SIZE / 2]
        return max(wide, default=0) / max(1, len(self))

    def _find(self, picture: Picture) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
        """The place of each corner that is found, and how far it has moved from there."""
        import cv2

        grey, side = np.pad(_grey(picture), PATCH + REACH, "edge"), 2 * (PATCH + REACH) + 1
        near, found = slice(REACH - SLACK, REACH + SLACK + 1), []
        for (x, y), patch in self._patches.items():
            around = grey[y : y + side, x : x + side]
            scores = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
            if (best := scores.max()) > ALIKE:
                offset = np.argwhere(scores == best)[0] - REACH
                found.append((x, y, *((0, 0) if scores[near, near].max() == best else offset)))
        table = np.array(found, int).reshape(-1, 4)
        return table[:, :2], table[:, 2:]


def _grey(picture: Picture) -> Picture:
    import cv2

    small = cv2.resize(picture, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
