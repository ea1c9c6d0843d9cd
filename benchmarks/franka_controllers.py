"""Other ways to control a Franka, which `contact.py --controller` compares with the driver's."""

import time
from contextlib import suppress
from typing import NamedTuple

import franky
import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.arms.franka import FrankaSettings, sdk_faults
from showharness.interpreters.arms.franky import FrankyDriver

EXTRA_MOVE_S = 0.3
"""The time that the tracker gets for each move, beyond the planned duration."""


class JointImpedanceDriver(FrankyDriver):
    """Uses the robot's joint impedance controller, in place of its Cartesian one."""

    CONTROLLER = "JointImpedance"


class JointLine(NamedTuple):
    """A move along a straight line in joint space."""

    start: Vector
    end: Vector
    started_at: float
    """When the move began, by `time.monotonic`."""
    seconds: float


class TrackerDriver(FrankyDriver):
    """Uses franky's own torque loop, and sends it poses along the same line in joint space."""

    def __init__(self, settings: FrankaSettings) -> None:
        super().__init__(settings)
        self._tracker: franky.CartesianImpedanceTracker | None = None
        self._line = self._finished_line()

    def move(self, joints: Vector, seconds: float) -> None:
        self._line = JointLine(self.joints(), joints, time.monotonic(), seconds + EXTRA_MOVE_S)
        if not self._tracker:
            with sdk_faults(franky):
                self._tracker = franky.CartesianImpedanceTracker(
                    self._robot, translational_stiffness=1500, rotational_stiffness=100
                )

    def moving(self) -> bool:
        """Advance the tracker's target along the line, and return whether anything still moves."""
        self.check()
        line = self._line
        phase = min(1, (time.monotonic() - line.started_at) / line.seconds)
        if self._tracker:
            progress = phase**2 * (3 - 2 * phase)  # smoothstep: it starts and ends at zero speed
            tool = self.chain.frames(line.start + progress * (line.end - line.start))[-1]
            tool[:3, 3] += tool[:3, :3] @ np.array(self._settings.tool_offset)
            self._tracker.set_target(franky.Affine(tool))
        if self._grip_future is not None and self._grip_future.wait(0):
            self._grip_future = None
            self._cached_width = -np.inf, 0.0  # the cached width is out of date
        return phase < 1 or self._grip_future is not None

    def hold(self) -> None:
        """End the torque loop, so that the robot's own controller holds the arm."""
        self._line = self._finished_line()
        tracker = self._tracker
        self._tracker = None
        if tracker and tracker.is_running:
            with sdk_faults(franky):
                tracker.stop()

    def recover(self) -> None:
        self.hold()
        with suppress(franky.ControlException):
            self._robot.join_motion()
        time.sleep(0.1)  # for the arm to stop
        super().recover()

    def _finished_line(self) -> JointLine:
        """Return a move that ended long ago, at the arm's present joint angles."""
        joints = self.joints()
        return JointLine(joints, joints, started_at=0.0, seconds=1.0)


DRIVERS = {"JointImpedance": JointImpedanceDriver, "Tracker": TrackerDriver}
"""The driver for each value of `--controller`."""
