"""The pinhole model of a camera, with square pixels, a central axis and no lens distortion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector

MIN_DEPTH_M = 0.001
"""A point must be this far in front of the camera to have a place in the picture."""


@dataclass(frozen=True)
class Pinhole:
    """A camera's pose and lens.

    The camera's own frame has x to the right in the picture, y down, and z along its view. The
    *mount* is the frame to which the camera is fixed: the arm's frame, or the tool's frame. Pixels
    are (column, row), and (0, 0) is the centre of the top left pixel.
    """

    pose: Frames
    """The 4x4 transform from the camera's frame to the mount."""
    focal_px: float
    """The focal length, in pixels."""
    size: tuple[int, int]
    """The picture's width and height, in pixels."""

    @classmethod
    def from_parameters(cls, parameters: Vector, size: tuple[int, int]) -> Self:
        """Build a camera from a position (m), a rotation vector (rad) and a focal length (px)."""
        pose = np.eye(4)
        pose[:3, 3] = parameters[:3]
        pose[:3, :3] = Rotation.from_rotvec(parameters[3:6]).as_matrix()
        return cls(pose, float(parameters[6]), size)

    @property
    def parameters(self) -> Vector:
        """The seven numbers that `from_parameters` takes."""
        turn = Rotation.from_matrix(self.pose[:3, :3]).as_rotvec()
        return np.array([*self.pose[:3, 3], *turn, self.focal_px])

    @property
    def intrinsics(self) -> Vector:
        """The 3x3 matrix from the camera's frame to homogeneous pixels."""
        column, row = (np.array(self.size) - 1) / 2
        return np.array([[self.focal_px, 0, column], [0, self.focal_px, row], [0, 0, 1]])

    def depths(self, points: Vector) -> Vector:
        """Return how far points (..., 3) of the mount are in front of the camera, in metres."""
        return np.asarray((points - self.pose[:3, 3]) @ self.pose[:3, 2])

    def pixels(self, points: Vector) -> Vector:
        """Return the pixels (..., 2) of points (..., 3) of the mount that are in front of it."""
        in_camera = (points - self.pose[:3, 3]) @ self.pose[:3, :3]
        on_plane = in_camera[..., :2] / in_camera[..., 2:].clip(min=MIN_DEPTH_M)
        return np.asarray(self.focal_px * on_plane + self.intrinsics[:2, 2])

    def table_homographies(self, mounts: Frames) -> Vector:
        """Return the 3x3 matrices from the table's (x, y, 1) to homogeneous pixels.

        Args:
            mounts: The poses of the mount in the arm's frame, where the table has z = 0.
        """
        arm_to_camera = np.linalg.inv(mounts @ self.pose)
        return np.asarray(self.intrinsics @ arm_to_camera[..., :3, [0, 1, 3]])


def in_mount_frame(points: Vector, mounts: Frames) -> Vector:
    """Transform points (..., 3) from the arm's frame to mounts with the poses (..., 4, 4)."""
    offsets = points - mounts[..., :3, 3]
    return np.asarray(np.einsum("...i,...ij->...j", offsets, mounts[..., :3, :3]))
