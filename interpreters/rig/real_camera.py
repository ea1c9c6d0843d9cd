"""A real rig's camera, in the form that sessions use."""

from collections.abc import Mapping, Sequence

from showharness.interpreters.arms import Vector
from showharness.interpreters.cameras.pinhole import MIN_DEPTH_M, in_mount_frame
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.interpreter import Interpreter
from showharness.interpreters.rig.camera_geometry import CameraGeometry
from showharness.interpreters.rig.camera_monitor import CameraMonitor
from showharness.types import Picture


class RealCamera:
    """A camera's stream of pictures, together with its geometry if that was measured.

    Args:
        geometries: The geometry in the frame of each arm that has one, by the arm's index.
        interpreters: The rig's interpreters, whose setpoints locate a camera on a hand.
    """

    def __init__(
        self,
        stream: CameraStream,
        geometries: Mapping[int, CameraGeometry],
        interpreters: Sequence[Interpreter],
        monitor: CameraMonitor,
    ) -> None:
        self._stream = stream
        self._geometries = geometries
        self._pinholes = {arm: geometry.pinhole() for arm, geometry in geometries.items()}
        self._interpreters = interpreters
        self._monitor = monitor

    def read(self) -> Picture:
        return self._stream.read()

    def project(self, point: Vector, arm: int) -> tuple[float, float] | None:
        """Return where a point appears in the picture.

        The result is None if the camera has no geometry for this arm, if it has moved since
        calibration, or if the point is behind it.
        """
        pinhole = self._pinholes.get(arm)
        if pinhole is None or self._monitor.has_moved(self._stream.name):
            return None
        if self._geometries[arm].on_hand:
            point = in_mount_frame(point, self._interpreters[arm].setpoint.matrix)
        if pinhole.depths(point) < MIN_DEPTH_M:
            return None
        x, y = (pinhole.pixels(point) + 0.5) / pinhole.size  # from the picture's corner
        return float(x), float(y)

    def close(self) -> None:
        self._stream.close()
