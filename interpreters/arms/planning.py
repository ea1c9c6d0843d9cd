"""Plans a real arm's moves in joint space, within its limits. Nothing here moves the arm."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from showharness.interpreters.arms import Frames, PlannedMotion, Refusal, Setpoint, Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.gripper import GripperController
from showharness.interpreters.arms.hand import HandGeometry
from showharness.interpreters.limits import PATH_SLACK_M, SafetyLimits, transform_points

WAYPOINT_FRACTIONS = np.linspace(0, 1, 9)[:, None]
"""Where a move is checked, from 0 at its start to 1 at its end."""
BASE_AXIS_FRACTIONS = np.linspace(0, 1, 24)[:, None]
"""Where the base's axis is sampled, from 0 at the shoulder to 1 at the bottom."""
IK_MARGIN_M = 0.0001
"""A margin that is larger than the error of the inverse kinematics."""


class ArmPlanner:
    """Solves, checks and times the moves of one real arm.

    The *base frame* is the maker's frame at the arm's base. The poses here are in the *table
    frame*, which is the same except that z is measured from the table. Joint angles are in radians.

    Args:
        driver: The arm's driver, which is only read.
        settings: The arm's section in the rig file.
        limits: The limits on each move's size and speed.
        table_z: The height of the table in the base frame, in metres.
    """

    def __init__(
        self, driver: Driver, settings: ArmSettings, limits: SafetyLimits, table_z: float = 0
    ):
        self.driver = driver
        self.limits = limits
        self.table_z = table_z
        self._tool_in_last_frame = np.eye(4)
        self._tool_in_last_frame[:3, 3] = settings.tool_offset
        self.hand = HandGeometry(settings)
        self.base_radius = settings.base_radius
        self._hand_outline = np.vstack([self.hand.tips, self.hand.corners])
        joint1, joint2 = driver.chain.frames(driver.chain.ready)[:2, :3, 3]
        self._shoulder = np.array([*joint1[:2], max(joint1[2], joint2[2])])
        self.has_few_joints = len(driver.chain.ready) < 6
        """Whether the arm has too few joints to reach every orientation."""
        self.gripper = GripperController(driver, settings.opening)

    def pose_at(self, joints: Vector) -> Setpoint:
        """Return the tool's pose at the given joint angles."""
        tool_pose = self._link_frames(joints)[-1] @ self._tool_in_last_frame
        return Setpoint.from_matrix(tool_pose, self.gripper.closed)

    def base_axis_points(self) -> Vector:
        """Return points on the base's axis, from the shoulder down to the table.

        If the base is mounted lower than the table, the points continue to the bottom of the base.
        """
        top = self._shoulder - (0, 0, self.table_z)
        height = max(top[2], self._shoulder[2])
        return np.asarray(top - BASE_AXIS_FRACTIONS * (0, 0, height))

    def solve(self, target: Setpoint, start: Vector | None = None) -> Vector | None:
        """Return the joint angles that reach a target, or None if there are none nearby.

        The search begins at `start`, or by default at the measured joint angles. An arm with fewer
        than six joints reaches the target's position, and the nearest orientation that it can.
        """
        if start is None:
            start = self.driver.joints()
        tool_offset = self._tool_in_last_frame[:3, 3]
        # The chain needs the pose of its last frame, in the base frame.
        goal = target.matrix.copy()
        goal[:3, 3] -= goal[:3, :3] @ tool_offset
        goal[2, 3] += self.table_z
        if self.has_few_joints:
            return self.driver.chain.solve_position_first(goal, start, tool_offset)
        return self.driver.chain.solve(goal, start)

    def plan(self, target: Setpoint) -> PlannedMotion | Refusal:
        """Return the move to a target, unless it is unreachable, too long or too near the base."""
        start = self.driver.joints()
        joints = self.solve(target, start)
        if joints is None:
            return Refusal("the joints cannot reach that pose from here")
        if self.has_few_joints:
            target = replace(target, rotation=self.pose_at(joints).rotation)
        motion = self._make_motion(target, start, joints)
        assert motion.poses is not None
        metres = math.dist(motion.poses[0, :3, 3], target.position)
        if refusal := self.limits.check_step_size(metres, joints - start):
            return refusal
        return self.check_base_clearance(motion.poses) or motion

    def check_base_clearance(self, poses: Frames, goal: Frames | None = None) -> Refusal | None:
        """Refuse a path that brings the hand within `base_radius` of the axis of its own base.

        A hand that is already too near may move, as long as it comes no nearer.

        Args:
            poses: The tool's poses along the path, of shape (waypoints, 4, 4).
            goal: A pose that a person taught. The hand may come as near to the axis as it is in
                that pose.
        """
        tool_radii = np.hypot(
            poses[:, 0, 3] - self._shoulder[0], poses[:, 1, 3] - self._shoulder[1]
        )
        if tool_radii.min() >= self.base_radius + self.hand.reach:  # a cheap test, usually enough
            return None
        axis_points = self.base_axis_points()
        distances = self.hand.distance(poses, axis_points)
        if distances.min() >= self.base_radius:
            return None
        min_allowed = min(self.base_radius, distances[0])
        if goal is not None:
            min_allowed = min(min_allowed, self.hand.distance(goal[None], axis_points)[0])
        end_is_clear = distances[-1] >= min_allowed - IK_MARGIN_M
        path_is_clear = distances.min() >= min_allowed - PATH_SLACK_M
        if end_is_clear and path_is_clear:
            return None
        return Refusal(
            f"the hand would be {distances.min():.3f} m from the axis of its own base, "
            f"which is under base_radius ({self.base_radius:g} m)"
        )

    def plan_joints(self, joints: Vector) -> PlannedMotion:
        """Return a move to the given joint angles. No limit is checked except the speed limits.

        Use it only for steps that a person confirms, or to go back along a path that was checked.
        """
        return self._make_motion(self.pose_at(joints), self.driver.joints(), joints)

    @contextmanager
    def reduced_speed(self) -> Iterator[None]:
        """Lower the speed limits for the moves that are planned inside a `with` block."""
        usual_limits = self.limits
        self.limits = usual_limits.with_reduced_speed()
        try:
            yield
        finally:
            self.limits = usual_limits

    def _link_frames(self, joints: Vector) -> Frames:
        """Return the pose of every link, with z measured from the table."""
        frames = self.driver.chain.frames(joints)
        frames[..., 2, 3] -= self.table_z
        return frames

    def _make_motion(self, target: Setpoint, start: Vector, end: Vector) -> PlannedMotion:
        """Sample and time the straight line in joint space from `start` to `end`."""
        frames = self._link_frames(start + WAYPOINT_FRACTIONS * (end - start))
        poses = frames[:, -1] @ self._tool_in_last_frame
        # At each waypoint: the positions of the joints, the fingertips and the hand's corners.
        points = np.hstack([frames[..., :3, 3], transform_points(poses, self._hand_outline)])
        seconds = self.limits.move_seconds(points, end - start)
        joints_and_tips = points[:, : -len(self.hand.corners)]
        return PlannedMotion(target, end, poses, joints_and_tips, seconds=seconds)
