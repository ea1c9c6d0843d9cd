"""The shape of a real arm's hand: two boxes in the tool's frame, the open fingers and the body."""

from itertools import combinations, product

import numpy as np

from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.driver import ArmSettings

FINGER_M = 0.012
"""A fingertip's thickness, and half its breadth."""
EDGE_POINTS = np.linspace(0, 1, 9)[:, None]


class Hand:
    """The body reaches from the fingers' roots back to the flange."""

    def __init__(self, settings: ArmSettings) -> None:
        across, root = settings.opening / 2 + FINGER_M, -settings.finger_length
        corners = product((-FINGER_M, FINGER_M), (-across, across))
        self.tips = [(x, y, settings.finger_reach) for x, y in corners]
        """The open fingers' corners. Closed fingers lie between them."""
        half, flange = np.array([*settings.hand_size, 0]) / 2, -np.array(settings.tool_offset)
        ends = np.array([(0, 0, root), (*flange[:2], min(flange[2], root))])
        low, high = ends.min(axis=0) - half, ends.max(axis=0) + half
        self.corners: Vector = np.array(list(product(*zip(low, high, strict=True))))
        """Of the body."""
        self.reach = float(np.linalg.norm(np.vstack([self.tips, self.corners]), axis=1).max())
        """No part of the hand is further than this from the tool point."""
        edges = [(a, b) for a, b in combinations(self.corners, 2) if (a != b).sum() == 1]
        self.edges: Vector = np.vstack([a + EDGE_POINTS * (b - a) for a, b in edges])
        """Points along the body's edges."""
        self._low = np.array([low, (-FINGER_M, -across, root)])[:, None, :, None]
        self._high = np.array([high, self.tips[-1]])[:, None, :, None]

    def distance(self, poses: Frames, points: Vector) -> Vector:
        """From the hand, with its tool at each pose, to the nearest of the points."""
        local = poses[:, :3, :3].transpose(0, 2, 1) @ (points.T - poses[:, :3, 3:])
        outside = np.maximum(np.maximum(self._low - local, local - self._high), 0)
        return np.asarray(np.sqrt((outside * outside).sum(axis=2).min(axis=(0, 2))))
