"""What a real camera's driver provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from pydantic import Field

from showharness.tables import Table, Word
from showharness.types import Picture


class CameraSettings(Table):
    """A camera's table in the rig file. A driver's subclass adds its own keys."""

    driver: Word
    device: str = ""
    width: int = Field(default=640, ge=16, le=4096)
    height: int = Field(default=480, ge=16, le=4096)
    fps: int = Field(default=30, ge=5, le=240)
    rotation: Literal[0, 90, 180, 270] = 0
    """Degrees clockwise, applied to each picture."""
    latency: float = Field(default=0.1, ge=0, le=1)
    """The most seconds from a picture being taken to its arrival."""
    exposure_ms: float | None = Field(default=None, ge=0.1, le=200)
    white_balance: int | None = Field(default=None, ge=2000, le=10_000)


class Source(ABC):
    """Built, read and closed on a thread of its own. Trouble is raised as a `Fault`."""

    Settings: ClassVar[type[CameraSettings]] = CameraSettings
    START_S: ClassVar[float] = 6
    """The most that it may take to open, and to send its first picture."""
    WARM_UP_S: ClassVar[float] = 0
    """Its first pictures are dropped for this long, while the exposure settles."""

    @abstractmethod
    def __init__(self, settings: CameraSettings) -> None: ...

    @abstractmethod
    def grab(self) -> Picture:
        """Wait for the next picture, and return it in RGB, in an array of its own."""

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    def devices(cls) -> list[str]:
        """A `device` for each camera that is plugged in, for `rig check` to show."""
        return []
