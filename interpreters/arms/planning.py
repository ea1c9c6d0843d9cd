"""Plans a real arm's moves in joint space, within its limits. Nothing here moves it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from showharness.interpreters.arms import Frames, Motion, Refusal, Setpoint, Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.gripper import Gripper
from showharness.interpreters.arms.hand import Hand
from showharness.interpreters.limits import PATH_SLACK_M, Limits, place

STAGES = np.linspace(0, 1, 9)[:, None]
"""Where along a move it is checked."""
COLUMN_POINTS = np.linspace(0, 1, 24)[:, None]
SOLVED_M = 0.0001
"""More than the solver misses its goal by."""


class ArmPlanner:
    """Its frame is the base's, with z from the table, which is at `table_z` in the base's."""

    def __init__(self, driver: Driver, settings: ArmSettings, limits: Limits, table_z: float = 0):
        self.driver, self.limits, self.table_z = driver, limits, table_z
        self._tool = np.eye(4)
        self._tool[:3, 3] = settings.tool_offset
        self.hand, self.base_radius = Hand(settings), settings.base_radius
        self._outline = np.vstack([self.hand.tips, self.hand.corners])
        first, second = driver.chain.frames(driver.chain.ready)[:2, :3, 3]
        self._shoulder = np.array([*first[:2], max(first[2], second[2])])
        self.few_joints = len(driver.chain.ready) < 6
        self.gripper = Gripper(driver, settings.opening)

    def pose_at(self, joints: Vector) -> Setpoint:
        return Setpoint.at(self._frames(joints)[-1] @ self._tool, self.gripper.closed)

    def column(self) -> Vector:
        """Points on the base's axis, from the shoulder down to the table or the base's foot."""
        top = self._shoulder - (0, 0, self.table_z)
        return np.asarray(top - COLUMN_POINTS * (0, 0, max(top[2], self._shoulder[2])))

    def solve(self, target: Setpoint, start: Vector | None = None) -> Vector | None:
        """The joints for a target. Under six of them reach its position, and come near its turn."""
        chain, start = self.driver.chain, self.driver.joints() if start is None else start
        goal = target.matrix.copy()
        goal[:3, 3] -= goal[:3, :3] @ self._tool[:3, 3]
        goal[2, 3] += self.table_z
        if self.few_joints:
            return chain.nearest(goal, start, self._tool[:3, 3])
        return chain.solve(goal, start)

    def plan(self, target: Setpoint) -> Motion | Refusal:
        if (joints := self.solve(target, start := self.driver.joints())) is None:
            return Refusal("the joints cannot reach that pose from here")
        if self.few_joints:
            target = replace(target, rotation=self.pose_at(joints).rotation)
        motion = self._motion(target, start, joints)
        assert motion.poses is not None
        metres = math.dist(motion.poses[0, :3, 3], target.position)
        stride = self.limits.check_stride(metres, joints - start)
        return stride or self.check_base(motion.poses) or motion

    def check_base(self, poses: Frames, goal: Frames | None = None) -> Refusal | None:
        """A hand that is too near its base, now or at a `goal` that was taught, may be as near."""
        away = np.hypot(poses[:, 0, 3] - self._shoulder[0], poses[:, 1, 3] - self._shoulder[1])
        if away.min() >= self.base_radius + self.hand.reach:
            return None
        gaps = self.hand.distance(poses, column := self.column())
        if gaps.min() >= self.base_radius:
            return None
        allowed = min(self.base_radius, gaps[0])
        if goal is not None:
            allowed = min(allowed, self.hand.distance(goal[None], column)[0])
        if gaps[-1] >= allowed - SOLVED_M and gaps.min() >= allowed - PATH_SLACK_M:
            return None
        return Refusal(
            f"the hand would be {gaps.min():.3f} m from the axis of its own base, "
            f"which is under base_radius ({self.base_radius:g} m)"
        )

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
        points = np.hstack([frames[..., :3, 3], place(poses, self._outline)])
        seconds = self.limits.seconds(points, joints - start)
        return Motion(target, joints, poses, points[:, : -len(self.hand.corners)], seconds=seconds)
