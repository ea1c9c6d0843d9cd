"""Tasks that leave about a centimetre for error."""

import math
from typing import ClassVar

import numpy as np

from showharness.sim.tabletop.props import BASE, CUBE, PEG, SOCKET
from showharness.sim.tabletop.tasks.deliver import Deliver

AREA = np.array([0.08, 0.1])
ROOM_M = 0.05
SEATED_M = 0.004
"""An item this close to the height of its seat rests on it."""


class Precise(Deliver):
    max_steps = 100
    seat: ClassVar[float]
    """The height of the surface that the item is to stand on."""

    def lay_out(self, rng: np.random.Generator) -> None:
        self.scatter(dict.fromkeys(self.props, ROOM_M), AREA, rng)

    def delivered(self) -> bool:
        resting = self.receptacle.name in self.world.touching(self.item)
        return resting and abs(self._gap()) < SEATED_M

    def release_height(self) -> float:
        return float(self.hands[0].tool.position[2]) - self._gap()

    def _gap(self) -> float:
        return float(self.world.position(self.item)[2]) - self.item.half[2] - self.seat


class Stack(Precise):
    props = item, receptacle = CUBE, BASE
    seat = 2 * BASE.half[2]
    instruction = "Stack the red cube on the cyan cube."


class Insert(Precise):
    props = item, receptacle = PEG, SOCKET
    seat = 0.004
    grip = 0.01
    instruction = "Insert the green peg into the grey socket."

    def delivered(self) -> bool:
        inside = np.abs(self.offset(SOCKET)[:2]).max() < SOCKET.radius
        upright = self.world.axes(PEG)[2, 2] > math.cos(math.radians(10))
        return bool(inside and upright) and super().delivered()
