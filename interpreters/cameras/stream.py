"""Reads any real camera on a thread, so that an observation is never an old, queued picture."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from showharness.errors import Fault, one_line
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.driver_lookup import find_driver
from showharness.types import Picture

MAX_AGE_S = 0.5
"""A picture that arrived longer ago than this is never used."""
FROZEN_TIMEOUT_S = 2
"""A camera is frozen if it sends no new picture for this long, and for `FROZEN_FRAMES` frames."""
FROZEN_FRAMES = 3
"""A camera is frozen only after this many frame intervals, so that a slow one gets more time."""
MAX_FRAME_INTERVAL_S = 2
"""A longer gap between two pictures is a stall, and not the camera's frame rate."""
INTERVALS_KEPT = 6
"""How many frame intervals are remembered. It exceeds the length of a driver's picture queue."""


@dataclass(frozen=True)
class _TimedPicture:
    """A picture with its times, in seconds of `time.monotonic`."""

    picture: Picture
    arrived_at: float
    earliest_exposure_at: float
    """The earliest time at which its exposure can have begun."""


class CameraStream:
    """A real camera, with a background thread that keeps its newest picture.

    Its timing uses the measured intervals between pictures, because a camera may deliver fewer
    than `fps` per second.
    """

    def __init__(self, name: str, settings: CameraSettings) -> None:
        self.name = name
        self.settings = settings
        self._updated = threading.Condition()
        """Guards the next three attributes, and is notified when they change."""
        self._newest: _TimedPicture | None = None
        self._intervals = deque[float](maxlen=INTERVALS_KEPT)
        self._error: str | None = None
        self._closed = False
        self._move_ended_at = -math.inf
        driver = find_driver("cameras", settings.driver)
        self._start_deadline = time.monotonic() + driver.START_S + driver.WARM_UP_S
        self._thread = threading.Thread(target=self._capture_loop, args=(driver,), daemon=True)
        self._thread.start()

    @property
    def rate(self) -> float:
        """The measured number of new pictures per second. It is known after the first `read`."""
        with self._updated:
            return len(self._intervals) / sum(self._intervals)

    def discard_earlier_pictures(self) -> None:
        """Make `read` skip every picture whose exposure has already begun. Call it after a move."""
        self._move_ended_at = time.monotonic()

    def read(self) -> Picture:
        """Wait for a recent picture from after the last move, and return it rotated as configured.

        Raises:
            CameraFault: If the camera has failed or is frozen.
        """
        called_at = time.monotonic()
        with self._updated:
            while not self._error:
                newest = self._newest
                if (
                    newest
                    and newest.earliest_exposure_at > self._move_ended_at
                    and newest.arrived_at > called_at - MAX_AGE_S
                ):
                    return self._rotated(newest.picture)
                wait_from = max(called_at, newest.arrived_at) if newest else self._start_deadline
                interval_s = min(self._longest_interval(), MAX_FRAME_INTERVAL_S)
                timeout_s = max(FROZEN_TIMEOUT_S, FROZEN_FRAMES * interval_s)
                remaining_s = wait_from + timeout_s - time.monotonic()
                if remaining_s <= 0:
                    raise CameraFault(
                        f"The camera {self.name} is frozen, or completely dark: it sends no new "
                        "pictures. Plug it in again, and run `showharness rig check`."
                    )
                self._updated.wait(remaining_s)
            raise CameraFault(f"The camera {self.name} failed: {self._error}.")

    def newest(self) -> Picture | None:
        """Return the newest picture at once, rotated as configured. Any thread may call this.

        The picture may be from during a move, so it is for showing and not for an observation. The
        result is None if there is no picture yet, or if the camera has failed.
        """
        with self._updated:
            newest = None if self._error else self._newest
        return self._rotated(newest.picture) if newest else None

    def close(self) -> None:
        """Stop the thread, which closes the camera."""
        self._closed = True
        # Also wait for a driver that is still starting: its SDK may crash if the program ends.
        self._thread.join(FROZEN_TIMEOUT_S + max(0, self._start_deadline - time.monotonic()))

    def _rotated(self, picture: Picture) -> Picture:
        return np.rot90(picture, -self.settings.rotation // 90).copy()

    def _longest_interval(self) -> float:
        """Return the longest time, in seconds, that a picture can have been exposed or queued."""
        exposure_s = (self.settings.exposure_ms or 0) / 1000
        return max(1 / self.settings.fps, exposure_s, *self._intervals)

    def _capture_loop(self, driver: type[Source]) -> None:
        """Open the camera, and keep its newest picture until the stream is closed."""
        try:
            with closing(driver(self.settings)) as source:
                previous = source.grab()
                previous_at = time.monotonic()
                warm_at = previous_at + source.WARM_UP_S
                while not self._closed:
                    picture = source.grab()
                    arrived_at = time.monotonic()
                    self._require_rgb(picture)
                    # Sensor noise makes each real picture differ, so an equal picture is a repeat.
                    if np.array_equal(picture, previous):
                        continue
                    with self._updated:
                        self._intervals.append(arrived_at - previous_at)
                        if arrived_at >= warm_at:
                            began_at = arrived_at - self.settings.latency - self._longest_interval()
                            self._newest = _TimedPicture(picture, arrived_at, began_at)
                        self._updated.notify_all()
                    previous, previous_at = picture, arrived_at
        except Exception as error:  # an SDK can raise anything, and `read` must report it
            with self._updated:
                self._error = one_line(error)
                self._updated.notify_all()

    def _require_rgb(self, picture: Picture) -> None:
        expected_shape = self.settings.height, self.settings.width, 3
        if picture.shape != expected_shape or picture.dtype != np.uint8:
            raise Fault(
                f"it sends {picture.dtype} pictures of shape {picture.shape}, not uint8 of "
                f"{expected_shape}. Set a width and a height that it supports"
            )
