"""The ways to control a Franka that `contact.py` compares with the driver's own."""

import time
from contextlib import suppress

import franky
import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.arms.franka import FrankaSettings, sdk_faults
from showharness.interpreters.arms.franky import FrankyDriver


class JointImpedance(FrankyDriver):
    CONTROLLER = "JointImpedance"


class Tracker(FrankyDriver):
    """franky's own torque loop, which follows poses along the same line in joint space."""

    def __init__(self, settings: FrankaSettings) -> None:
        super().__init__(settings)
        self._tracker: franky.CartesianImpedanceTracker | None = None
        self._line = self.joints(), self.joints(), 0.0, 1.0

    def move(self, joints: Vector, seconds: float) -> None:
        self._line = self.joints(), joints, time.monotonic(), seconds + 0.3
        with sdk_faults(franky):
            self._tracker = self._tracker or franky.CartesianImpedanceTracker(
                self._robot, translational_stiffness=1500, rotational_stiffness=100
            )

    def moving(self) -> bool:
        self.check()
        start, end, began, seconds = self._line
        phase = min(1, (time.monotonic() - began) / seconds)
        if self._tracker:
            tool = self.chain.frames(start + phase**2 * (3 - 2 * phase) * (end - start))[-1]
            tool[:3, 3] += tool[:3, :3] @ np.array(self._settings.tool_offset)
            self._tracker.set_target(franky.Affine(tool))
        if self._grip_future is not None and self._grip_future.wait(0):
            self._grip_future, self._cached_width = None, (-np.inf, 0.0)
        return phase < 1 or self._grip_future is not None

    def hold(self) -> None:
        """Its loop ends, and the robot's own controller holds the arm."""
        self._line, tracker, self._tracker = (self.joints(),) * 2 + (0.0, 1.0), self._tracker, None
        if tracker and tracker.is_running:
            with sdk_faults(franky):
                tracker.stop()

    def recover(self) -> None:
        self.hold()
        with suppress(franky.ControlException):
            self._robot.join_motion()
        time.sleep(0.1)  # for the arm to stop
        super().recover()
