"""Renders a simulator's cameras at the size at which the operator sees them."""

from collections.abc import Mapping

import numpy as np

from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.types import Picture

HEIGHTS = (512, 768, 1024)
"""The heights that are rendered. They are few, and the height never goes down, because each new one
needs a new renderer. Creating a renderer stalls all threads for about half a second."""


class SharpPictures:
    """The pictures to show. The dataset and the policy keep getting the cameras' own."""

    def __init__(self) -> None:
        self.wanted_heights: dict[object, int] = {}
        """The pixels that each window or page has for a picture. Any thread may change this."""
        self._height = self._largest_height = 0
        self._recorded: Mapping[str, Picture] = {}
        self._shown: Mapping[str, Picture] = {}

    def update(self, rig: Rig, recorded: Mapping[str, Picture]) -> Mapping[str, Picture]:
        """Return the pictures to show for these. It is the same object while nothing changes."""
        wanted = max(self.wanted_heights.copy().values(), default=0)
        enough = next((height for height in HEIGHTS if height >= wanted), HEIGHTS[-1])
        self._largest_height = max(self._largest_height, enough)
        height = self._largest_height if wanted else 0
        is_same = all(
            np.array_equal(self._recorded.get(name, ()), recorded[name]) for name in recorded
        )
        if height != self._height or not is_same:
            self._height, self._recorded = height, recorded
            self._shown = {name: self._render(rig, name, recorded[name]) for name in recorded}
        return self._shown

    def _render(self, rig: Rig, camera: str, recorded: Picture) -> Picture:
        if not isinstance(rig, SimulatedRig) or self._height <= len(recorded):
            return recorded
        sharp = rig.simulator.sharp_picture(camera, self._height)
        return recorded if sharp is None else np.array(sharp, order="C")
