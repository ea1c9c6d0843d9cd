"""The driver for dry runs, whose arm moves only in memory."""

import numpy as np

from showharness.interpreters.arms import Force, Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver


class DryRunDriver(Driver):
    """Copies the state of the driver `real` once, and never sends that driver a command.

    Every move arrives at once and meets no force, and every grasp closes on nothing.
    """

    def __init__(self, settings: ArmSettings, real: Driver) -> None:
        self._opening = settings.opening
        self.chain = real.chain
        self.impossible_units = real.impossible_units
        self._joints = real.joints()
        self._width = real.width()
        force = real.force()
        self._force = None if force is None else Force(np.zeros(3), force.measured)

    def joints(self) -> Vector:
        return self._joints

    def width(self) -> float:
        return self._width

    def force(self) -> Force | None:
        return self._force

    def move(self, joints: Vector, seconds: float) -> None:
        self._joints = joints

    def grip(self, closed: bool) -> None:
        self._width = 0 if closed else self._opening

    def moving(self) -> bool:
        return False

    def hold(self) -> None:
        """Do nothing, because no move is ever under way."""
