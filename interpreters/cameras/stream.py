"""Any real camera: a thread keeps its newest picture, so that none is ever read from a queue."""

import math
import threading
import time
from contextlib import closing

import numpy as np

from showharness.errors import Fault, reason
from showharness.interpreters.arms import Vector
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.plugins import find_driver
from showharness.types import Picture

START_S = 6
FRESH_S = 0.5
"""A picture older than this is never used."""
FROZEN_S = 2
"""A camera with nothing new for this long has frozen. Noise alone makes each picture new."""


class Stream:
    def __init__(self, name: str, settings: CameraSettings) -> None:
        self.name, self.settings = name, settings
        self._news = threading.Condition()
        self._newest: tuple[float, Picture] | None = None
        self._trouble: str | None = None
        self._closed, self._since, self._opened = False, -math.inf, time.monotonic()
        source = find_driver("cameras", settings.driver)
        self._thread = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._thread.start()

    def outdate(self) -> None:
        """A move has just ended: no picture taken until now will do."""
        exposure = max(1 / self.settings.fps, (self.settings.exposure_ms or 0) / 1000)
        self._since = time.monotonic() + exposure + self.settings.latency

    def read(self) -> Picture:
        now = time.monotonic()
        oldest = max(self._since, now - FRESH_S)
        deadline = max(now, oldest) + FROZEN_S if self._newest else self._opened + START_S

        def fresh() -> bool:
            return self._newest is not None and self._newest[0] > oldest

        with self._news:
            self._news.wait_for(lambda: self._trouble or fresh(), deadline - now)
            if self._trouble:
                raise Fault(f"The camera {self.name} failed: {self._trouble}.")
            if self._newest is None or not fresh():
                raise Fault(
                    f"The camera {self.name} is frozen, or quite dark: it sends nothing new. "
                    "Plug it in again, and run `showharness rig check`."
                )
            return np.rot90(self._newest[1], -self.settings.rotation // 90).copy()

    def project(self, point: Vector) -> tuple[float, float] | None:
        """A real camera's pose is not known."""
        return None

    def close(self) -> None:
        self._closed = True
        self._thread.join(FROZEN_S)

    def _drain(self, driver: type[Source]) -> None:
        try:
            with closing(driver(self.settings)) as source:
                last = source.grab()
                for _ in range(round(source.WARM_UP_S * self.settings.fps)):
                    last = source.grab()
                while not self._closed:
                    picture, arrived = source.grab(), time.monotonic()
                    self._require_rgb(picture)
                    if not np.array_equal(picture, last):
                        with self._news:
                            self._newest, last = (arrived, picture), picture
                            self._news.notify_all()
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
