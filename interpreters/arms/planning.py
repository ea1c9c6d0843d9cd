"""Plans a real arm's moves in joint space, within its limits. Nothing here moves it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np

from showharness.interpreters.arms import Frames, Motion, Refusal, Setpoint, Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.limits import Limits, place

STAGES = np.linspace(0, 1, 9)[:, None]
"""Where along a move it is checked."""
FINGER_M = 0.012
"""A fingertip's thickness, and half its breadth."""
OPEN_SHARE = 0.9
"""A gripper found narrower than this share of its opening counts as closed."""


class ArmPlanner:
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
