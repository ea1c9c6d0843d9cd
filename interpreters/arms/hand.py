"""The collision geometry of a real arm's hand."""

from itertools import combinations, product

import numpy as np

from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.driver import ArmSettings

FINGER_THICKNESS_M = 0.012
"""A fingertip's thickness along y, in which it closes. Along x, it is twice as broad."""
EDGE_FRACTIONS = np.linspace(0, 1, 9)[:, None]
"""Where each edge of the hand's body is sampled, from 0 at one corner to 1 at the other."""


class HandGeometry:
    """A hand as two boxes: one around the open fingers, and one around the body.

    The body reaches from the roots of the fingers back to the flange. All points are in metres, in
    the tool's frame.
    """

    def __init__(self, settings: ArmSettings) -> None:
        half_x = FINGER_THICKNESS_M
        half_y = settings.opening / 2 + FINGER_THICKNESS_M
        root_z = -settings.finger_length
        tip_corners = product((-half_x, half_x), (-half_y, half_y))
        self.tips = [(x, y, settings.finger_reach) for x, y in tip_corners]
        """The four outer corners of the open fingertips. Closed fingers lie between them."""
        fingers_low, fingers_high = (-half_x, -half_y, root_z), self.tips[-1]

        half_size = np.array([*settings.hand_size, 0]) / 2
        flange = -np.array(settings.tool_offset)
        body_ends = np.array([(0, 0, root_z), (*flange[:2], min(flange[2], root_z))])
        body_low, body_high = body_ends.min(axis=0) - half_size, body_ends.max(axis=0) + half_size
        self.corners: Vector = np.array(list(product(*zip(body_low, body_high, strict=True))))
        """The eight corners of the body."""
        self.reach = float(np.linalg.norm(np.vstack([self.tips, self.corners]), axis=1).max())
        """No part of the hand is further than this from the tool point."""

        # Two corners share an edge if they differ in exactly one coordinate.
        edges = [(a, b) for a, b in combinations(self.corners, 2) if (a != b).sum() == 1]
        self.edges: Vector = np.vstack([a + EDGE_FRACTIONS * (b - a) for a, b in edges])
        """Points along the edges of the body."""

        # The shape (boxes, 1, 3, 1) broadcasts against (poses, 3, points).
        self._boxes_low = np.array([body_low, fingers_low])[:, None, :, None]
        self._boxes_high = np.array([body_high, fingers_high])[:, None, :, None]

    def distance(self, poses: Frames, points: Vector) -> Vector:
        """Return the distance in metres from the hand to the nearest point, for each tool pose.

        Args:
            poses: The tool's poses, of shape (poses, 4, 4).
            points: Points of shape (points, 3), in the frame in which the poses are given.
        """
        in_tool_frame = poses[:, :3, :3].transpose(0, 2, 1) @ (points.T - poses[:, :3, 3:])
        # How far each point is outside each box, along each axis: (boxes, poses, 3, points).
        outside = np.maximum(
            np.maximum(self._boxes_low - in_tool_frame, in_tool_frame - self._boxes_high), 0
        )
        return np.asarray(np.sqrt((outside * outside).sum(axis=2).min(axis=(0, 2))))
