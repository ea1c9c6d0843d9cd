"""The tasks `stack` and `insert`, which allow an error of only about a centimetre.

A prop is an object on the table. The scripted expert is in the base class, `DeliveryTask`.
"""

import math
from typing import ClassVar

import numpy as np

from showharness.sim.tabletop.props import BASE_CUBE, CUBE, PEG, RECEPTACLE_FLOOR_M, SOCKET
from showharness.sim.tabletop.tasks.delivery import DeliveryTask

LAYOUT_RANGE_M = np.array([0.08, 0.1])
"""The props lie at most this far from the origin, along x and along y."""
PROP_ROOM_M = 0.05
"""The radius that a layout keeps free for each prop."""
RESTING_TOLERANCE_M = 0.004
"""An item rests on a surface if its underside is this close to the surface's height."""
MAX_PEG_TILT_RAD = math.radians(10)


class PrecisePlacementTask(DeliveryTask):
    """Stand an item on a small surface of known height."""

    max_steps = 100
    surface_height_m: ClassVar[float]
    """The height of the surface that the item must stand on."""

    def lay_out(self, rng: np.random.Generator) -> None:
        self.scatter(dict.fromkeys(self.props, PROP_ROOM_M), LAYOUT_RANGE_M, rng)

    def is_delivered(self) -> bool:
        touches_receptacle = self.receptacle.name in self.world.touching(self.item)
        return touches_receptacle and abs(self._height_above_surface()) < RESTING_TOLERANCE_M

    def release_height(self) -> float:
        return float(self.hands[0].tool.position[2]) - self._height_above_surface()

    def _height_above_surface(self) -> float:
        underside = float(self.world.position(self.item)[2]) - self.item.half[2]
        return underside - self.surface_height_m


class StackTask(PrecisePlacementTask):
    """Put one cube on top of another of the same size."""

    item = CUBE
    receptacle = BASE_CUBE
    props = (CUBE, BASE_CUBE)
    surface_height_m = 2 * BASE_CUBE.half[2]
    instruction = "Stack the red cube on the cyan cube."


class InsertTask(PrecisePlacementTask):
    """Stand a peg upright in a square socket."""

    item = PEG
    receptacle = SOCKET
    props = (PEG, SOCKET)
    surface_height_m = RECEPTACLE_FLOOR_M
    grip_above_centre_m = 0.01
    instruction = "Insert the green peg into the grey socket."

    def is_delivered(self) -> bool:
        inside = np.abs(self.item_offset_from(SOCKET)[:2]).max() < SOCKET.radius
        # Element [2, 2] is the cosine of the angle between the peg's axis and the vertical.
        upright = self.world.axes(PEG)[2, 2] > math.cos(MAX_PEG_TILT_RAD)
        return bool(inside and upright) and super().is_delivered()
