"""An arm's kinematics, from its Denavit-Hartenberg table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector

ITERATIONS = 30
TOLERANCE = 1e-5
"""In metres and in radians."""
MAX_STRIDE = 0.3
"""Radians an iteration, so that the solver stays in the posture that it starts from."""
POSTURE_PULL = 0.02
"""Radians a step, at most, by which a spare joint returns to the ready posture."""
NEXT, LAST = [1, 2, 0], [2, 0, 1]


class Link(NamedTuple):
    """A row of the modified (Craig) table and the joint's range, in metres and degrees."""

    alpha: float
    a: float
    d: float
    offset: float
    low: float
    high: float


class Chain:
    """Turning joints. The last link's frame has z along the fingers and y the way they close.

    `ready` is a posture in degrees, well above the table, with the fingers straight down.
    """

    def __init__(self, links: Sequence[Link], ready: Sequence[float]) -> None:
        alpha, a, d, offset, low, high = np.array(links, dtype=float).T
        self._offset, self.low, self.high, self.ready = np.radians([offset, low, high, ready])
        cos, sin = np.cos(np.radians(alpha)), np.sin(np.radians(alpha))
        self._fixed = np.tile(np.eye(4), (len(links), 1, 1))
        self._fixed[:, 1:3, 1:3] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
        self._fixed[:, :3, 3] = np.column_stack([a, -sin * d, cos * d])

    def frames(self, joints: Vector) -> Frames:
        """Each link's frame in the base's, for one posture or for many: ... x links x 4 x 4."""
        angles = joints + self._offset
        turns = np.zeros((*angles.shape, 4, 4))
        turns[..., 0, 0] = turns[..., 1, 1] = np.cos(angles)
        turns[..., 1, 0] = np.sin(angles)
        turns[..., 0, 1] = -turns[..., 1, 0]
        turns[..., 2, 2] = turns[..., 3, 3] = 1
        frames: Frames = self._fixed @ turns
        for link in range(1, len(self._fixed)):
            frames[..., link, :, :] = frames[..., link - 1, :, :] @ frames[..., link, :, :]
        return frames

    def from_flange(self, flange: Frames) -> Frames:
        """The last frame, where the last link's offset is its turn from the maker's flange."""
        turn = np.eye(4)
        turn[:3, :3] = Rotation.from_euler("z", self._offset[-1]).as_matrix()
        return flange @ turn

    def solve(self, goal: Frames, start: Vector) -> Vector | None:
        """Joints near `start`, and within their ranges, that put the last link at `goal`."""
        joints, pull = start, np.clip(0.1 * (self.ready - start), -POSTURE_PULL, POSTURE_PULL)
        for _ in range(ITERATIONS):
            frames = self.frames(joints)
            position, axes = frames[-1, :3, 3], frames[-1, :3, :3].T
            twist = _cross(axes, goal[:3, :3].T).sum(axis=0) / 2
            error = np.concatenate([goal[:3, 3] - position, twist])
            if np.abs(error).max() < TOLERANCE:
                facing = np.trace(axes @ goal[:3, :3]) > 0  # half a turn has no twist either
                return joints if facing and self.allows(joints, start) else None
            z = frames[:, :3, 2]
            jacobian = np.hstack([_cross(z, position - frames[:, :3, 3]), z]).T
            damped = jacobian @ jacobian.T + 1e-6 * np.eye(6)
            stride = pull + jacobian.T @ np.linalg.solve(damped, error - jacobian @ pull)
            joints = joints + stride * MAX_STRIDE / max(MAX_STRIDE, np.abs(stride).max())
            pull = np.zeros_like(pull)
        return None

    def nearest(self, goal: Frames, start: Vector, tool: Vector) -> Vector | None:
        """For under six joints: the point `tool` of the last link goes where `goal` has it.

        The rotation comes as near to that of `goal` as the joints and their ranges then allow.
        """
        low, high = np.minimum(self.low, start), np.maximum(self.high, start)
        joints, place = start, goal[:3, 3] + goal[:3, :3] @ tool
        for _ in range(2 * ITERATIONS):
            frames = self.frames(joints)
            rotation, z = frames[-1, :3, :3], frames[:, :3, 2]
            position = frames[-1, :3, 3] + rotation @ tool
            shift, twist = place - position, _cross(rotation.T, goal[:3, :3].T).sum(axis=0) / 2
            shifts, free = _cross(z, position - frames[:, :3, 3]).T, np.ones(len(joints), bool)
            while True:
                stride = free * _position_first(shifts * free, z.T * free, shift, twist)
                stuck = np.where(stride > 0, joints >= high, (stride < 0) & (joints <= low))
                if not stuck.any():
                    break
                free &= ~stuck
            if (longest := np.abs(stride).max()) < TOLERANCE:
                facing = np.trace(rotation.T @ goal[:3, :3]) > 1  # within a quarter turn
                return joints if facing and np.abs(shift).max() < TOLERANCE else None
            joints = np.clip(joints + stride * MAX_STRIDE / max(MAX_STRIDE, longest), low, high)
        return None

    def allows(self, joints: Vector, start: Vector) -> bool:
        """Whether each joint is in its range, or no further out of it than at `start`."""
        low, high = np.minimum(self.low, start), np.maximum(self.high, start)
        return bool(((low - 1e-9 <= joints) & (joints <= high + 1e-9)).all())


def _position_first(shifts: Vector, twists: Vector, shift: Vector, twist: Vector) -> Vector:
    """The change of the joints that makes `shift`, and then as much of `twist` as it can."""
    inverse = np.linalg.pinv(shifts, 1e-6)
    first, spare = inverse @ shift, twists - twists @ inverse @ shifts
    damped = spare @ spare.T + 1e-6 * np.eye(3)
    return np.asarray(first + spare.T @ np.linalg.solve(damped, twist - twists @ first))


def _cross(a: Vector, b: Vector) -> Vector:
    """Row by row. `np.cross` takes several times as long on so few."""
    return a[:, NEXT] * b[:, LAST] - a[:, LAST] * b[:, NEXT]
