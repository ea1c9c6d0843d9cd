"""An arm that moves only in memory, for dry runs."""

from showharness.interpreters.arms import Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver


class Ghost(Driver):
    """Starts where `real` is, and never commands it. Every grasp closes on nothing."""

    def __init__(self, settings: ArmSettings, real: Driver) -> None:
        self._opening, self.chain = settings.opening, real.chain
        self.impossible_units = real.impossible_units
        self._joints, self._width = real.joints(), real.width()

    def joints(self) -> Vector:
        return self._joints

    def width(self) -> float:
        return self._width

    def move(self, joints: Vector, seconds: float) -> None:
        self._joints = joints

    def grip(self, closed: bool) -> None:
        self._width = 0 if closed else self._opening

    def moving(self) -> bool:
        return False

    def hold(self) -> None:
        """It never is in mid-move."""
