"""The interface between a session and a camera, real or simulated."""

from typing import Protocol

from showharness.errors import Fault
from showharness.interpreters.arms import Vector
from showharness.types import Picture


class CameraFault(Fault):
    """A camera has failed, or does not see what it should. The policy is never to blame."""


class CameraInterface(Protocol):
    """What a session needs of a camera, real or simulated."""

    def read(self) -> Picture:
        """Return an RGB picture that was taken after the last move ended."""

    def project(self, point: Vector, arm: int) -> tuple[float, float] | None:
        """Return where a point appears in the picture, or None if that is not known.

        The point is in metres, in the frame of the arm that has the index `arm` in
        `rig.interpreters`. The result is (x, y), from (0, 0) at the top left to (1, 1) at the
        bottom right. This method never talks to the hardware.
        """

    def close(self) -> None:
        """Release the camera."""
