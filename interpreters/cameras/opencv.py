"""The driver for a USB camera, through OpenCV and Video4Linux."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import field_validator

from showharness.errors import Fault
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.types import Picture

V4L2_MANUAL, V4L2_AUTOMATIC = 1, 3
"""The exposure modes of Video4Linux."""
EXPOSURE_UNITS_PER_MS = 10
"""Video4Linux counts the exposure time in tenths of a millisecond."""
DEVICE_LINKS_DIR = Path("/dev/v4l")
"""The folder of links to cameras, whose names stay the same after replugging."""


class OpenCVSettings(CameraSettings):
    """The section of a USB camera in the rig file."""

    mjpg: bool = True
    """Whether the camera sends compressed pictures, which lets several share a USB bus."""

    @field_validator("device", mode="before")
    @classmethod
    def _require_stable_name(cls, device: object) -> object:
        if str(device).strip().removeprefix("/dev/video").isdigit():
            raise ValueError("that number changes on replugging: name a link in /dev/v4l/by-id")
        return device


class OpenCVSource(Source):
    """A USB camera. Its `device` is a link in /dev/v4l/by-id or /dev/v4l/by-path."""

    Settings = OpenCVSettings
    WARM_UP_S = 1

    def __init__(self, settings: OpenCVSettings) -> None:
        import cv2

        if not Path(settings.device).exists():
            present = ", ".join(self.devices()) or "none"
            raise Fault(f"there is no {settings.device}. Plug it in. Cameras present: {present}")
        self._capture = cv2.VideoCapture(settings.device, cv2.CAP_V4L2)
        try:
            if not self._capture.isOpened():
                raise Fault(
                    f"{settings.device} does not open. Close any other program that uses it, and "
                    "add your user to the group `video`"
                )
            self._configure(cv2, settings)
        except Fault:
            self.close()
            raise

    @classmethod
    def devices(cls) -> list[str]:
        """Return one link for each camera: by id where it has one, and otherwise by path.

        Two cameras of one model can have the same id, and then one of them has only a by-path link.
        """
        # In reverse order, a camera's by-id link comes last and replaces its by-path link.
        links = sorted(DEVICE_LINKS_DIR.glob("by-*/*index0"), reverse=True)
        link_by_device = {link.resolve(): str(link) for link in links}
        return sorted(link_by_device.values())

    def grab(self) -> Picture:
        ok, bgr = self._capture.read()
        if not ok:
            raise Fault("it sends no pictures. Plug it in again, on a USB port of its own")
        return np.ascontiguousarray(bgr[..., ::-1], dtype=np.uint8)

    def close(self) -> None:
        self._capture.release()

    def _configure(self, cv2: Any, settings: OpenCVSettings) -> None:
        set_property = self._capture.set
        exposure, white_balance = settings.exposure_ms, settings.white_balance
        # Set the format first, because the sizes that are available depend on it.
        if settings.mjpg:
            set_property(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        set_property(cv2.CAP_PROP_FRAME_WIDTH, settings.width)
        set_property(cv2.CAP_PROP_FRAME_HEIGHT, settings.height)
        set_property(cv2.CAP_PROP_FPS, settings.fps)
        # Always set both modes, because a camera keeps whatever the last program left.
        set_property(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL if exposure else V4L2_AUTOMATIC)
        set_property(cv2.CAP_PROP_AUTO_WB, 0 if white_balance else 1)
        if exposure:
            self._set_control("exposure_ms", cv2.CAP_PROP_EXPOSURE, exposure, EXPOSURE_UNITS_PER_MS)
        if white_balance:
            self._set_control("white_balance", cv2.CAP_PROP_WB_TEMPERATURE, white_balance)

    def _set_control(self, key: str, control: int, value: float, scale: int = 1) -> None:
        """Set a control to `scale * value`. Errors name it by its `key` in the rig file."""
        requested = round(scale * value)
        if not self._capture.set(control, requested):
            raise Fault(f"it does not support {key}. Remove that key from the rig file")
        # Video4Linux also reports success for a value that it has clipped to the camera's range.
        granted = self._capture.get(control)
        if not math.isclose(granted, requested, rel_tol=0.1):
            raise Fault(
                f"it grants {key} = {granted / scale:g}, not {value:g}. "
                "Put the granted value in the rig file"
            )
