"""What a session needs of a camera, real or simulated."""

from typing import Protocol

from showharness.types import Picture


class Camera(Protocol):
    def read(self) -> Picture:
        """A picture taken after the last move ended."""

    def close(self) -> None: ...
