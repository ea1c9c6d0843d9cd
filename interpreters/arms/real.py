"""Any real arm: plans in joint space within the limits, and tells when a move has ended."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Frames, Motion, Refusal, Setpoint, Vector
from showharness.interpreters.arms.driver import RECOVER, ArmSettings, Driver
from showharness.interpreters.limits import Limits, place
from showharness.types import ArmState

STAGES = np.linspace(0, 1, 9)[:, None]
"""Where along a move it is checked."""
FINGER_M = 0.012
"""A fingertip's thickness, and half its breadth."""
OPEN_SHARE = 0.9
"""A gripper found narrower than this share of its opening counts as closed."""
UNMOVED_M = 0.001
ARRIVED = 0.0005, math.radians(0.2)
NEARER_RAD, STALLED_S = math.radians(0.02), 0.3
"""An arm has stopped short once its joints come no nearer than this to their goal, for this long.
Stillness would not do: fingers that skid on a table keep the joints moving."""
OVERDUE_S = 15
"""Past twice its planned time, a move has this long to end."""


class RealArm:
    """Its frame is the base's, with z from the table, which is at `table_z` in the base's."""

    def __init__(self, driver: Driver, settings: ArmSettings, limits: Limits, table_z: float = 0):
        self.driver, self.limits, self.table_z = driver, limits, table_z
        self._tool = np.eye(4)
        self._tool[:3, 3] = settings.tool_offset
        corners = product((-FINGER_M, FINGER_M), (-1, 1))
        across = settings.opening / 2 + FINGER_M
        self.tips = [(x, side * across, settings.finger_reach) for x, side in corners]
        """The open fingers' corners, in the tool's frame. Closed fingers lie between them."""
        self._closed = driver.width() < OPEN_SHARE * settings.opening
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

    def pose_at(self, joints: Vector) -> Setpoint:
        return Setpoint.at(self._frames(joints)[-1] @ self._tool, self._closed)

    def skeleton(self, joints: Vector) -> Vector:
        """The joints' and fingertips' positions in each posture: postures x points x 3."""
        frames = self._frames(joints)
        return np.hstack([frames[..., :3, 3], place(frames[:, -1] @ self._tool, self.tips)])

    def plan(self, target: Setpoint) -> Motion | Refusal:
        start, goal = self.driver.joints(), target.matrix @ np.linalg.inv(self._tool)
        goal[2, 3] += self.table_z
        if (joints := self.driver.chain.solve(goal, start)) is None:
            return Refusal("the joints cannot reach that pose from here")
        motion = self._motion(target, start, joints)
        assert motion.poses is not None
        metres = math.dist(motion.poses[0, :3, 3], target.position)
        return self.limits.check_stride(metres, joints - start) or motion

    def plan_joints(self, joints: Vector) -> Motion:
        """Paced, but otherwise unchecked: for steps that a person confirms."""
        return self._motion(self.pose_at(joints), self.driver.joints(), joints)

    @contextmanager
    def slowly(self) -> Iterator[None]:
        usual, self.limits = self.limits, self.limits.slow()
        try:
            yield
        finally:
            self.limits = usual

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

    def _frames(self, joints: Vector) -> Frames:
        frames = self.driver.chain.frames(joints)
        frames[..., 2, 3] -= self.table_z
        return frames

    def _motion(self, target: Setpoint, start: Vector, joints: Vector) -> Motion:
        frames = self._frames(start + STAGES * (joints - start))
        poses = frames[:, -1] @ self._tool
        points = np.hstack([frames[..., :3, 3], place(poses, self.tips)])
        return Motion(
            target, joints, poses, points, seconds=self.limits.seconds(points, joints - start)
        )
