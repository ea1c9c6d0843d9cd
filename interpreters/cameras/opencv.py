"""A USB camera, through OpenCV and Video4Linux."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import field_validator

from showharness.errors import Fault
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.types import Picture

V4L2_MANUAL, V4L2_AUTOMATIC = 1, 3
"""Exposure modes. Video4Linux counts the exposure itself in tenths of a millisecond."""
LINKS = Path("/dev/v4l")


class OpenCVSettings(CameraSettings):
    mjpg: bool = True

    @field_validator("device", mode="before")
    @classmethod
    def _stable(cls, device: object) -> object:
        if str(device).strip().removeprefix("/dev/video").isdigit():
            raise ValueError("that number changes on replugging: name a link in /dev/v4l/by-id")
        return device


class OpenCV(Source):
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
                    f"{settings.device} does not open. Close what else uses it, and join the "
                    "group video"
                )
            self._configure(cv2, settings)
        except Fault:
            self.close()
            raise

    @classmethod
    def devices(cls) -> list[str]:
        """One link each. Two cameras of one model can share an id, and then one has only a path."""
        links = sorted(LINKS.glob("by-*/*index0"), reverse=True)  # so that an id comes last
        return sorted({link.resolve(): str(link) for link in links}.values())

    def grab(self) -> Picture:
        ok, bgr = self._capture.read()
        if not ok:
            raise Fault("it sends no pictures. Plug it in again, on a USB port of its own")
        return np.ascontiguousarray(bgr[..., ::-1], dtype=np.uint8)

    def close(self) -> None:
        self._capture.release()

    def _configure(self, cv2: Any, settings: OpenCVSettings) -> None:
        """The format goes before the size, which depends on it. Controls outlast a program."""
        put, exposure, balance = self._capture.set, settings.exposure_ms, settings.white_balance
        if settings.mjpg:
            put(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        put(cv2.CAP_PROP_FRAME_WIDTH, settings.width)
        put(cv2.CAP_PROP_FRAME_HEIGHT, settings.height)
        put(cv2.CAP_PROP_FPS, settings.fps)
        put(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL if exposure else V4L2_AUTOMATIC)
        put(cv2.CAP_PROP_AUTO_WB, 0 if balance else 1)
        if exposure:
            self._control("exposure_ms", cv2.CAP_PROP_EXPOSURE, exposure, per_unit=10)
        if balance:
            self._control("white_balance", cv2.CAP_PROP_WB_TEMPERATURE, balance)

    def _control(self, key: str, control: int, value: float, per_unit: int = 1) -> None:
        """Video4Linux reports success for a value that it has cut down to the camera's range."""
        if not self._capture.set(control, asked := round(per_unit * value)):
            raise Fault(f"it does not take {key}. Take that key out")
        if not math.isclose(granted := self._capture.get(control), asked, rel_tol=0.1):
            raise Fault(f"it grants {key} = {granted / per_unit:g}, not {value:g}. Set that")
