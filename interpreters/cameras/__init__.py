"""What a session needs of a camera, real or simulated."""

from typing import Protocol

from showharness.errors import Fault
from showharness.interpreters.arms import Vector
from showharness.types import Picture


class CameraFault(Fault):
    """A camera has failed, or does not see what it should. That says nothing of a policy."""


class Camera(Protocol):
    def read(self) -> Picture:
        """A picture taken after the last move ended."""

    def project(self, point: Vector) -> tuple[float, float] | None:
        """Where a point of the rig shows, from (0, 0) at the top left to (1, 1), if known."""

    def close(self) -> None: ...
