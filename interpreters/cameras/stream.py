"""Any real camera: a thread keeps its newest picture, so that none is ever read from a queue."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from showharness.errors import Fault, reason
from showharness.interpreters.arms import Vector
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.plugins import find_driver
from showharness.types import Picture

FRESH_S = 0.5
"""A picture that arrived longer ago than this is never used."""
FROZEN_S, FROZEN_FRAMES = 2, 3
"""A camera with nothing new for both has frozen. Noise alone makes each picture new."""
SLOWEST_S = 2
"""A longer gap between two pictures is a stall, and not the camera's pace."""
GAPS = 6
"""How many gaps count: more than the pictures that a driver queues during a stall."""


@dataclass(frozen=True)
class _Frame:
    picture: Picture
    arrived: float
    began: float
    """The earliest that its exposure can have begun."""


class Stream:
    """It goes by the measured gaps between pictures, as a camera may grant fewer than `fps`."""

    def __init__(self, name: str, settings: CameraSettings) -> None:
        self.name, self.settings = name, settings
        self._news = threading.Condition()
        self._newest: _Frame | None = None
        self._gaps = deque[float](maxlen=GAPS)
        self._trouble: str | None = None
        self._closed, self._since = False, -math.inf
        source = find_driver("cameras", settings.driver)
        self._started_by = time.monotonic() + source.START_S + source.WARM_UP_S
        self._thread = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._thread.start()

    @property
    def rate(self) -> float:
        """New pictures a second, as measured. It is known once one has been read."""
        with self._news:
            return len(self._gaps) / sum(self._gaps)

    def outdate(self) -> None:
        """A move has just ended: no picture begun until now will do."""
        self._since = time.monotonic()

    def read(self) -> Picture:
        asked = time.monotonic()
        with self._news:
            while not self._trouble:
                frame = self._newest
                if frame and frame.began > self._since and frame.arrived > asked - FRESH_S:
                    return np.rot90(frame.picture, -self.settings.rotation // 90).copy()
                last = max(asked, frame.arrived) if frame else self._started_by
                patience = max(FROZEN_S, FROZEN_FRAMES * min(self._interval(), SLOWEST_S))
                if (left := last + patience - time.monotonic()) <= 0:
                    raise CameraFault(
                        f"The camera {self.name} is frozen, or quite dark: it sends nothing new. "
                        "Plug it in again, and run `showharness rig check`."
                    )
                self._news.wait(left)
            raise CameraFault(f"The camera {self.name} failed: {self._trouble}.")

    def project(self, point: Vector) -> tuple[float, float] | None:
        """A real camera's pose is not known."""
        return None

    def close(self) -> None:
        """A driver that is still starting gets its time: ending the program under it may crash."""
        self._closed = True
        self._thread.join(FROZEN_S + max(0, self._started_by - time.monotonic()))

    def _interval(self) -> float:
        """The longest that a picture can have been exposed, or have waited in a queue."""
        return max(1 / self.settings.fps, (self.settings.exposure_ms or 0) / 1000, *self._gaps)

    def _drain(self, driver: type[Source]) -> None:
        try:
            with closing(driver(self.settings)) as source:
                last, before = source.grab(), time.monotonic()
                warm = before + source.WARM_UP_S
                while not self._closed:
                    picture, arrived = source.grab(), time.monotonic()
                    self._require_rgb(picture)
                    if not np.array_equal(picture, last):
                        with self._news:
                            self._gaps.append(arrived - before)
                            if arrived >= warm:
                                began = arrived - self.settings.latency - self._interval()
                                self._newest = _Frame(picture, arrived, began)
                            self._news.notify_all()
                        last, before = picture, arrived
        except Exception as error:  # for the reader to raise, whatever an SDK threw
            with self._news:
                self._trouble = reason(error)
                self._news.notify_all()

    def _require_rgb(self, picture: Picture) -> None:
        wanted = self.settings.height, self.settings.width, 3
        if picture.shape != wanted or picture.dtype != np.uint8:
            raise Fault(
                f"it sends {picture.dtype} pictures of shape {picture.shape}, not uint8 of "
                f"{wanted}. Set a width and a height that it offers"
            )
