"""The driver for the colour stream of an Intel RealSense camera."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from showharness.errors import Fault, one_line
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.driver_lookup import import_sdk
from showharness.types import Picture

SDK_MODULE = "pyrealsense2"
INSTALL_HINT = (
    'Run `pip install ".[realsense]"` in the clone, and `sudo apt-get install libusb-1.0-0`.'
)
FRAME_TIMEOUT_MS = 5000
"""How long to wait for a picture before the camera counts as failed."""
_SDK_LOCK = threading.RLock()
"""The SDK can crash if two threads list, start or stop cameras at once."""


class RealSenseSource(Source):
    """A RealSense camera. Its `device` is its serial number."""

    START_S = 30  # cameras start one at a time, so this one may have to wait for the others
    WARM_UP_S = 1

    def __init__(self, settings: CameraSettings) -> None:
        with _SDK_LOCK:
            self._start(import_sdk(SDK_MODULE, INSTALL_HINT), settings)

    @classmethod
    def devices(cls) -> list[str]:
        rs = import_sdk(SDK_MODULE, INSTALL_HINT)
        with _SDK_LOCK:
            return [
                device.get_info(rs.camera_info.serial_number)
                for device in rs.context().query_devices()
            ]

    def _start(self, rs: Any, settings: CameraSettings) -> None:
        serials = self.devices()
        if settings.device not in serials:
            raise Fault(
                f"no RealSense has the serial number {settings.device}. Plug it in. "
                f"Present: {', '.join(serials) or 'none'}"
            )
        config = rs.config()
        self._pipeline = rs.pipeline()
        config.enable_device(settings.device)
        size = settings.width, settings.height
        config.enable_stream(rs.stream.color, *size, rs.format.rgb8, settings.fps)
        try:
            _configure(rs, self._pipeline.start(config).get_device(), settings)
            # The camera has started only once a picture arrives.
            self._pipeline.wait_for_frames(FRAME_TIMEOUT_MS)
        except RuntimeError as error:
            with suppress(RuntimeError):  # stopping fails if it never started
                self.close()
            raise Fault(
                f"{one_line(error)}. Use a USB 3 port, and settings that the camera supports"
            ) from error

    def grab(self) -> Picture:
        try:
            frames = self._pipeline.wait_for_frames(FRAME_TIMEOUT_MS)
        except RuntimeError as error:
            raise Fault(f"{one_line(error)}. Plug it in again") from error
        return np.array(frames.get_color_frame().get_data())  # a copy frees the SDK's buffer

    def close(self) -> None:
        with _SDK_LOCK:
            self._pipeline.stop()


def _configure(rs: Any, device: Any, settings: CameraSettings) -> None:
    """Set the exposure and the white balance of the sensor that gives the colour stream."""
    sensor = next(
        sensor
        for sensor in device.query_sensors()
        if any(profile.stream_type() == rs.stream.color for profile in sensor.get_stream_profiles())
    )
    sensor.set_option(rs.option.enable_auto_exposure, settings.exposure_ms is None)
    sensor.set_option(rs.option.enable_auto_white_balance, settings.white_balance is None)
    if settings.exposure_ms:
        # A colour sensor counts exposure in units of 0.1 ms. A D405 takes its colour pictures with
        # its stereo sensor, which counts in µs.
        units_per_ms = 1000 if sensor.is_depth_sensor() else 10
        sensor.set_option(rs.option.exposure, round(units_per_ms * settings.exposure_ms))
    if settings.white_balance:
        # Round the colour temperature to a multiple of 10 kelvin.
        sensor.set_option(rs.option.white_balance, round(settings.white_balance, -1))
