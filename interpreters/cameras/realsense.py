"""A RealSense camera's colour stream, by serial number."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from showharness.errors import Fault, reason
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.plugins import import_sdk
from showharness.types import Picture

SDK = (
    "pyrealsense2",
    'Run `pip install ".[realsense]"` in the clone, and `sudo apt-get install libusb-1.0-0`.',
)
WAIT_MS = 5000
_IN_TURN = threading.RLock()
"""The SDK can crash if two threads list, start or stop cameras at once."""


class RealSense(Source):
    START_S = 30  # it may have to wait for the others
    WARM_UP_S = 1

    def __init__(self, settings: CameraSettings) -> None:
        with _IN_TURN:
            self._start(import_sdk(*SDK), settings)

    @classmethod
    def devices(cls) -> list[str]:
        rs = import_sdk(*SDK)
        with _IN_TURN:
            return [d.get_info(rs.camera_info.serial_number) for d in rs.context().query_devices()]

    def _start(self, rs: Any, settings: CameraSettings) -> None:
        if settings.device not in (serials := self.devices()):
            raise Fault(
                f"no RealSense has the serial number {settings.device}. Plug it in. "
                f"Present: {', '.join(serials) or 'none'}"
            )
        config, self._pipeline = rs.config(), rs.pipeline()
        config.enable_device(settings.device)
        size = settings.width, settings.height
        config.enable_stream(rs.stream.color, *size, rs.format.rgb8, settings.fps)
        try:
            _configure(rs, self._pipeline.start(config).get_device(), settings)
            self._pipeline.wait_for_frames(WAIT_MS)  # only now has it started
        except RuntimeError as error:
            with suppress(RuntimeError):  # if it never started
                self.close()
            raise Fault(f"{reason(error)}. Use USB 3, and settings that it offers") from error

    def grab(self) -> Picture:
        try:
            frames = self._pipeline.wait_for_frames(WAIT_MS)
        except RuntimeError as error:
            raise Fault(f"{reason(error)}. Plug it in again") from error
        return np.array(frames.get_color_frame().get_data())  # a copy frees the SDK's buffer

    def close(self) -> None:
        with _IN_TURN:
            self._pipeline.stop()


def _configure(rs: Any, device: Any, settings: CameraSettings) -> None:
    """A colour sensor counts exposure in 0.1 ms. A D405 has none, and its stereo one counts µs."""
    sensor = next(
        sensor
        for sensor in device.query_sensors()
        if any(p.stream_type() == rs.stream.color for p in sensor.get_stream_profiles())
    )
    sensor.set_option(rs.option.enable_auto_exposure, settings.exposure_ms is None)
    sensor.set_option(rs.option.enable_auto_white_balance, settings.white_balance is None)
    if settings.exposure_ms:
        per_ms = 1000 if sensor.is_depth_sensor() else 10
        sensor.set_option(rs.option.exposure, round(per_ms * settings.exposure_ms))
    if settings.white_balance:
        sensor.set_option(rs.option.white_balance, round(settings.white_balance, -1))
