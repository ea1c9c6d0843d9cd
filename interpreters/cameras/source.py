"""The base class of real cameras' drivers, and the settings that all of them have."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from pydantic import Field

from showharness.config import StrictConfig, Word
from showharness.types import Picture


class CameraSettings(StrictConfig):
    """A camera's section in the rig file. Each driver can add its own keys in a subclass."""

    driver: Word
    """The name of the driver's entry point."""
    device: str = ""
    """Which camera to open, such as a link in /dev/v4l/by-id or a serial number."""
    width: int = Field(default=640, ge=16, le=4096)
    """In pixels, before `rotation` is applied."""
    height: int = Field(default=480, ge=16, le=4096)
    """In pixels, before `rotation` is applied."""
    fps: int = Field(default=30, ge=5, le=240)
    """The frame rate to ask for. The camera may deliver a lower one."""
    rotation: Literal[0, 90, 180, 270] = 0
    """Degrees clockwise, applied to each picture."""
    latency: float = Field(default=0.1, ge=0, le=1)
    """The longest time from taking a picture to its arrival, in seconds."""
    exposure_ms: float | None = Field(default=None, ge=0.1, le=200)
    """The exposure time in milliseconds, or None for automatic exposure."""
    white_balance: int | None = Field(default=None, ge=2000, le=10_000)
    """The colour temperature in kelvin, or None for automatic white balance."""


class Source(ABC):
    """Reads pictures from one real camera.

    It is created, read and closed on a thread of its own. It reports any failure by raising
    `Fault`.
    """

    Settings: ClassVar[type[CameraSettings]] = CameraSettings
    """The class that validates this driver's section in the rig file."""
    START_S: ClassVar[float] = 6
    """How long the camera may take to open and to send its first picture, in seconds."""
    WARM_UP_S: ClassVar[float] = 0
    """How long the first pictures are dropped while the exposure settles, in seconds."""

    @abstractmethod
    def __init__(self, settings: CameraSettings) -> None:
        """Open the camera."""

    @abstractmethod
    def grab(self) -> Picture:
        """Wait for the next picture, and return a new (height, width, 3) RGB `uint8` array."""

    @abstractmethod
    def close(self) -> None:
        """Release the camera."""

    @classmethod
    def devices(cls) -> list[str]:
        """Return the `device` value of each camera that is plugged in, for `rig check` to show."""
        return []
