"""Any real arm: makes the moves that were planned, and tells when each has ended."""

import math
import time
from contextlib import suppress

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Motion
from showharness.interpreters.arms.driver import RECOVER, ArmSettings, Driver
from showharness.interpreters.arms.planning import ArmPlanner
from showharness.interpreters.limits import Limits
from showharness.types import ArmState

UNMOVED_M = 0.001
ARRIVED = 0.0005, math.radians(0.2)
NEARER_RAD, STALLED_S = math.radians(0.02), 0.3
"""An arm has stopped short once its joints come no nearer than this to their goal, for this long.
Stillness would not do: fingers that skid on a table keep the joints moving."""
OVERDUE_S = 15
"""Past twice its planned time, a move has this long to end."""


class RealArm(ArmPlanner):
    def __init__(self, driver: Driver, settings: ArmSettings, limits: Limits, table_z: float = 0):
        super().__init__(driver, settings, limits, table_z)
        self._guessed, self._closing, self._opening = True, False, settings.opening
        self._goal: Motion | None = None
        """What the arm is heading for or pushing toward, until it arrives or is held."""
        self._lost: str | None = None
        """Why the feedback failed. Though it may come back, nothing moves until `recover`."""
        self._deadline = 0.0
        self._nearest = 0.0, math.inf
        """When the joints last came nearer to their goal, and how near."""

    def state(self) -> ArmState:
        try:
            joints, width = self.driver.joints(), self.driver.width()
        except Fault as error:
            self._lost = str(error)
            raise
        return ArmState(self.pose_at(joints).pose, tuple(joints.tolist()), width, self._closed)

    def start(self, motion: Motion) -> None:
        if self._lost:
            raise Fault(self._lost)
        self.driver.check()
        self._deadline = time.monotonic() + 2 * motion.seconds + OVERDUE_S
        self._nearest = time.monotonic(), math.inf
        if motion.joints is not None:
            self._goal = motion
            self.driver.move(motion.joints, motion.seconds)
        if motion.target.closed != self._closed or (motion.grips and self._guessed):
            self._closed, self._guessed = motion.target.closed, False
            self._closing = self._closed
            self.driver.grip(self._closed)

    def moving(self) -> bool:
        if not (self.driver.moving() or self._settling()):
            self._require_grip()
            return False
        if time.monotonic() > self._deadline:
            raise Fault("A move did not end in time. The arm is held: see what hinders it.")
        return True

    def hold(self) -> None:
        """An arm that has arrived holds already. Telling it to again would add up its sag."""
        if self._goal is not None:
            self.driver.hold()
            self._goal = None

    def recover(self) -> None:
        self.driver.recover()
        self.hold()
        self.driver.check()
        self._lost = None

    def close(self) -> None:
        with suppress(Fault):
            self.hold()

    def _require_grip(self) -> None:
        """Fingers that never left their stops would pass for holding something wide."""
        closing, self._closing = self._closing, False
        if closing and self.driver.width() > self._opening - UNMOVED_M:
            self._closed = False
            raise Fault(f"The gripper did not close. Check it, {RECOVER}")

    def _settling(self) -> bool:
        self.driver.check()
        if (goal := self._goal) is None or goal.joints is None:
            return False
        joints, now = self.driver.joints(), time.monotonic()
        if np.less(goal.target.gap(self.pose_at(joints)), ARRIVED).all():
            self._goal = None
            return False
        if (left := math.dist(joints, goal.joints)) < self._nearest[1] - NEARER_RAD:
            self._nearest = now, left
        return now < self._nearest[0] + STALLED_S
