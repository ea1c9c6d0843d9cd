"""A real camera's *geometry*, which is its pose and its lens, as the calibration stores it."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field

from showharness.config import Point, StrictConfig
from showharness.interpreters.cameras.pinhole import Pinhole
from showharness.interpreters.cameras.source import CameraSettings


class CameraGeometry(StrictConfig):
    """What `rig calibrate --geometry` found for one camera and one arm."""

    on_hand: bool
    """If true, the camera's pose is in the tool's frame. Otherwise it is in the arm's frame."""
    position: Point
    """In metres."""
    orientation: Point
    """A rotation vector, in radians. The camera's x is right in the picture, and its y is down."""
    focal_px: float = Field(gt=0)
    """The focal length, in pixels."""
    width: int = Field(gt=0)
    """The rig file's `width` at the time of the measurement. So are `height` and `rotation`."""
    height: int = Field(gt=0)
    rotation: Literal[0, 90, 180, 270]
    error_px: float = Field(ge=0)
    """The error by cross-validation, in pixels."""
    error_m: float = Field(ge=0)
    """The same error on the table, in metres."""

    @classmethod
    def from_pinhole(
        cls, camera: Pinhole, settings: CameraSettings, on_hand: bool, errors: tuple[float, float]
    ) -> Self:
        """Describe a fitted camera. `errors` are in pixels and in metres."""
        parameters = camera.parameters.tolist()
        return cls(
            on_hand=on_hand,
            position=parameters[:3],
            orientation=parameters[3:6],
            focal_px=camera.focal_px,
            width=settings.width,
            height=settings.height,
            rotation=settings.rotation,
            error_px=errors[0],
            error_m=errors[1],
        )

    def pinhole(self) -> Pinhole:
        """Return the model of the picture, after that has been rotated as configured."""
        size = (self.height, self.width) if self.rotation % 180 else (self.width, self.height)
        parameters = np.array([*self.position, *self.orientation, self.focal_px])
        return Pinhole.from_parameters(parameters, size)

    def matches(self, settings: CameraSettings) -> bool:
        """Return whether the camera still has the size and the rotation that it was measured at."""
        now = settings.width, settings.height, settings.rotation
        return now == (self.width, self.height, self.rotation)

    def describe_error(self) -> str:
        """Return the error as a phrase for a message."""
        millimetres = math.ceil(1000 * self.error_m)
        return f"{self.error_px:.1f} pixels, or about {millimetres} mm on the table"
