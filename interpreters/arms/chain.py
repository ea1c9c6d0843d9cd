"""Forward and inverse kinematics of an arm, from its Denavit-Hartenberg table.

Joint angles are in radians, and poses are 4x4 transforms in the base's frame, in metres. Only the
Denavit-Hartenberg table and the ready posture are given in degrees.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector

MAX_ITERATIONS = 30
TOLERANCE = 1e-5
"""The inverse kinematics have converged below this error, in metres and in radians."""
MAX_ITERATION_RAD = 0.3
"""The largest joint change in one iteration, so that the solver stays near its start posture."""
MAX_POSTURE_PULL_RAD = 0.02
"""How far each solution may move a redundant joint back toward the ready posture."""
POSTURE_PULL_FRACTION = 0.1
"""The fraction of the way to the ready posture by which each solution tries to move the joints."""
DAMPING = 1e-6
"""The damping term of the least-squares solutions, which keeps them finite at a singularity."""
_YZX, _ZXY = [1, 2, 0], [2, 0, 1]
"""The two cyclic orders of the axes, for the cross product."""


class Link(NamedTuple):
    """One row of a modified (Craig) Denavit-Hartenberg table, with the joint's range."""

    alpha: float
    """The twist about the previous frame's x axis, in degrees."""
    a: float
    """The length along the previous frame's x axis, in metres."""
    d: float
    """The distance along this joint's z axis, in metres."""
    offset: float
    """The angle that is added to the joint angle to give the table's theta, in degrees."""
    low: float
    """The joint's lowest angle, in degrees."""
    high: float
    """The joint's highest angle, in degrees."""


class Chain:
    """A serial chain of revolute joints.

    Args:
        links: One row for each joint, from the base outward. The last link's frame must have z
            along the fingers, and y in the direction in which they close.
        ready: Joint angles in degrees that hold the hand well above the table, with the fingers
            straight down.

    Attributes:
        low: Each joint's lowest angle, in radians.
        high: Each joint's highest angle, in radians.
        ready: The ready posture, in radians.
    """

    def __init__(self, links: Sequence[Link], ready: Sequence[float]) -> None:
        alpha, a, d, offset, low, high = np.array(links, dtype=float).T
        self._offset, self.low, self.high, self.ready = np.radians([offset, low, high, ready])
        cos, sin = np.cos(np.radians(alpha)), np.sin(np.radians(alpha))
        # The part of each link's transform that does not depend on its joint: Rx(alpha) Tx(a) Tz(d)
        fixed = np.tile(np.eye(4), (len(links), 1, 1))
        fixed[:, 1:3, 1:3] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
        fixed[:, :3, 3] = np.column_stack([a, -sin * d, cos * d])
        self._fixed_transforms = fixed

    def frames(self, joints: Vector) -> Frames:
        """Return the pose of every link (forward kinematics).

        Args:
            joints: One posture or many, of shape (..., joints).

        Returns:
            An array of shape (..., links, 4, 4).
        """
        angles = joints + self._offset
        z_rotations = np.zeros((*angles.shape, 4, 4))
        z_rotations[..., 0, 0] = z_rotations[..., 1, 1] = np.cos(angles)
        z_rotations[..., 1, 0] = np.sin(angles)
        z_rotations[..., 0, 1] = -z_rotations[..., 1, 0]
        z_rotations[..., 2, 2] = z_rotations[..., 3, 3] = 1
        frames: Frames = self._fixed_transforms @ z_rotations
        for link in range(1, len(self._fixed_transforms)):
            frames[..., link, :, :] = frames[..., link - 1, :, :] @ frames[..., link, :, :]
        return frames

    def from_flange(self, flange: Frames) -> Frames:
        """Convert the pose of the maker's flange to the pose of the chain's last frame.

        The two frames must differ only by the last link's offset, which is a rotation about z.
        """
        offset_rotation = np.eye(4)
        offset_rotation[:3, :3] = Rotation.from_euler("z", self._offset[-1]).as_matrix()
        return flange @ offset_rotation

    def solve(self, goal: Frames, start: Vector) -> Vector | None:
        """Return joint angles near `start` that put the last link at `goal` (inverse kinematics).

        This uses damped least squares. It returns None if it finds no solution within the joints'
        ranges.
        """
        joints = start
        pull = np.clip(
            POSTURE_PULL_FRACTION * (self.ready - start),
            -MAX_POSTURE_PULL_RAD,
            MAX_POSTURE_PULL_RAD,
        )
        for _ in range(MAX_ITERATIONS):
            frames = self.frames(joints)
            position, rotation = frames[-1, :3, 3], frames[-1, :3, :3]
            error = np.concatenate([goal[:3, 3] - position, _rotation_error(rotation, goal)])
            if np.abs(error).max() < TOLERANCE:
                # The rotation error is also zero at 180° from the goal, where the trace is -1.
                faces_goal = np.trace(rotation.T @ goal[:3, :3]) > 0
                return joints if faces_goal and self.within_ranges(joints, start) else None
            axes = frames[:, :3, 2]
            jacobian = np.hstack([_cross(axes, position - frames[:, :3, 3]), axes]).T
            damped = jacobian @ jacobian.T + DAMPING * np.eye(6)
            # Subtracting the pull's effect on the pose leaves only its part in the null space.
            change = pull + jacobian.T @ np.linalg.solve(damped, error - jacobian @ pull)
            joints = joints + _limit_change(change)
            pull = np.zeros_like(pull)  # pull toward the ready posture only once
        return None

    def solve_position_first(self, goal: Frames, start: Vector, tool: Vector) -> Vector | None:
        """Solve the inverse kinematics of an arm with fewer than six joints.

        The tool point reaches its goal exactly. The orientation then comes as near to its goal as
        the joints and their ranges allow.

        Args:
            goal: The wanted pose of the last link.
            start: The joint angles to start from.
            tool: The tool point, in metres, in the last link's frame.

        Returns:
            The joint angles, or None if the position is out of reach, or the orientation would be
            90° or more from its goal.
        """
        low, high = self._ranges_including(start)
        joints = start
        goal_position = goal[:3, 3] + goal[:3, :3] @ tool
        for _ in range(2 * MAX_ITERATIONS):
            frames = self.frames(joints)
            rotation, axes = frames[-1, :3, :3], frames[:, :3, 2]
            position = frames[-1, :3, 3] + rotation @ tool
            position_error = goal_position - position
            rotation_error = _rotation_error(rotation, goal)
            position_jacobian = _cross(axes, position - frames[:, :3, 3]).T
            # Lock each joint that would push against an end of its range, and solve without it.
            is_free = np.ones(len(joints), bool)
            while True:
                change = is_free * _prioritised_change(
                    position_jacobian * is_free, axes.T * is_free, position_error, rotation_error
                )
                at_limit = np.where(change > 0, joints >= high, (change < 0) & (joints <= low))
                if not at_limit.any():
                    break
                is_free &= ~at_limit
            if np.abs(change).max() < TOLERANCE:
                faces_goal = np.trace(rotation.T @ goal[:3, :3]) > 1  # trace = 1 + 2 cos(angle)
                return joints if faces_goal and np.abs(position_error).max() < TOLERANCE else None
            joints = np.clip(joints + _limit_change(change), low, high)
        return None

    def within_ranges(self, joints: Vector, start: Vector) -> bool:
        """Return whether each joint is in its range, or no further out of it than at `start`."""
        low, high = self._ranges_including(start)
        return bool(((low - 1e-9 <= joints) & (joints <= high + 1e-9)).all())

    def _ranges_including(self, joints: Vector) -> tuple[Vector, Vector]:
        return np.minimum(self.low, joints), np.maximum(self.high, joints)


def _rotation_error(rotation: Vector, goal: Frames) -> Vector:
    """Return the axis from a 3x3 rotation to that of a pose, times the sine of the angle."""
    return np.asarray(_cross(rotation.T, goal[:3, :3].T).sum(axis=0) / 2)


def _limit_change(change: Vector) -> Vector:
    """Scale a joint change down, so that no joint turns by more than `MAX_ITERATION_RAD`."""
    return np.asarray(change * MAX_ITERATION_RAD / max(MAX_ITERATION_RAD, np.abs(change).max()))


def _prioritised_change(
    position_jacobian: Vector,
    rotation_jacobian: Vector,
    position_error: Vector,
    rotation_error: Vector,
) -> Vector:
    """Return the joint change that corrects the position, and then the rotation where it can."""
    inverse = np.linalg.pinv(position_jacobian, 1e-6)  # ignore relatively tiny singular values
    position_change = inverse @ position_error
    # The rotations that are possible without moving the tool point.
    null_jacobian = rotation_jacobian - rotation_jacobian @ inverse @ position_jacobian
    damped = null_jacobian @ null_jacobian.T + DAMPING * np.eye(3)
    remaining_error = rotation_error - rotation_jacobian @ position_change
    return np.asarray(position_change + null_jacobian.T @ np.linalg.solve(damped, remaining_error))


def _cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of each pair of rows. `np.cross` is much slower on so few rows."""
    return a[:, _YZX] * b[:, _ZXY] - a[:, _ZXY] * b[:, _YZX]
