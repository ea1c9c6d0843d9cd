"""The safety limits: where a hand may be, and how far and how fast one step may move an arm.

Positions are in metres, in the rig's frame, unless a docstring names another frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

from showharness.config import Point, StrictConfig
from showharness.interpreters.arms import Frames, Refusal, Setpoint, Vector

PATH_SLACK_M = 0.0005
"""How far the middle of a path may go past a limit, because joints move the tool on arcs."""
CONTACT_OVERSHOOT_M = 0.01
"""How far contact can push a hand past a limit. A hand that is further out counts as outside."""
TILT_M_PER_RAD = 0.1
"""Converts a tilt into a length, so that one tolerance in metres serves every limit."""
LINK_FRACTIONS = np.linspace(0, 1, 9)[:, None, None, None]
"""Where each link is sampled, from 0 at one joint to 1 at the next."""
MIN_MOVE_S = 0.1
"""No move is planned to take less time than this."""

# The columns of `SafetyEnvelope._violations`, one for each limit.
LOW_WALLS = slice(0, 3)  # x, y, z
HIGH_WALLS = slice(3, 6)  # x, y, z
RADIUS_LIMIT = 6
TILT_LIMIT = 7
TABLE_LIMIT = 8
LIMIT_COUNT = 9


@dataclass(frozen=True)
class Workspace:
    """An axis-aligned box in the rig's frame, given by two opposite corners in metres."""

    low: Point
    high: Point

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low must be below high on every axis")


@dataclass(frozen=True)
class SafetyEnvelope:
    """The set of poses that a hand is allowed to take."""

    workspace: Workspace
    tips: Sequence[Point] = ((0, 0, 0),)
    """The points that must stay inside the workspace, in metres, in the tool's frame."""
    min_radius: float = 0
    """The smallest distance of the tool point from the z axis, in metres."""
    max_tilt: float = math.pi
    """The largest angle of the fingers from straight down, in radians."""
    body: Vector | None = None
    """The corners of the hand's body, in metres, in the tool's frame.

    Only the workspace's floor applies to them, because the floor is the table. The other sides of
    the workspace were measured for the fingertips.
    """

    def check(self, start: Setpoint, poses: Frames, tolerance_m: float = 1e-9) -> Refusal | None:
        """Refuse poses that are past a limit, unless they are no further past it than `start`.

        Contact can leave an arm slightly outside, and the arm must still be able to move from
        there.

        Args:
            start: The pose from which the move starts.
            poses: The tool's poses to check, of shape (poses, 4, 4).
            tolerance_m: The tolerance on every limit, in metres.
        """
        violations_at_start = np.maximum(self._violations(start.matrix[None])[0], 0)
        return self._first_refusal(poses, violations_at_start + tolerance_m)

    def find_violation(self, pose: Setpoint, by: float = CONTACT_OVERSHOOT_M) -> Refusal | None:
        """Return a refusal if a pose is past a limit by more than `by` metres."""
        return self._first_refusal(pose.matrix[None], by)

    def _first_refusal(self, poses: Frames, allowed_m: Vector | float) -> Refusal | None:
        worst = self._violations(poses).max(axis=0)
        broken_limits = np.flatnonzero(~(worst <= allowed_m))  # not `>`: NaN must break a limit
        if len(broken_limits) == 0:
            return None
        limit = int(broken_limits[0])
        return Refusal(self._describe_violation(limit, worst[limit]))

    def _violations(self, poses: Frames) -> Vector:
        """Return how far each pose is past each limit, in metres, with shape (poses, limits).

        The value is negative where the pose is inside the limit.
        """
        tips = transform_points(poses, self.tips)
        violations = np.zeros((len(poses), LIMIT_COUNT))
        violations[:, LOW_WALLS] = self.workspace.low - tips.min(axis=1)
        violations[:, HIGH_WALLS] = tips.max(axis=1) - self.workspace.high
        violations[:, RADIUS_LIMIT] = self.min_radius - np.hypot(poses[:, 0, 3], poses[:, 1, 3])
        cos_tilt = -poses[:, 2, 2]  # the downward part of the tool's z axis
        tilt = np.arccos(np.minimum(np.maximum(cos_tilt, -1), 1))
        violations[:, TILT_LIMIT] = (tilt - self.max_tilt) * TILT_M_PER_RAD
        if self.body is not None:
            lowest_z = poses[:, 2, 3] + (poses[:, 2, :3] @ self.body.T).min(axis=1)
            violations[:, TABLE_LIMIT] = self.workspace.low[2] - lowest_z
        return violations

    def _describe_violation(self, limit: int, violation_m: float) -> str:
        if limit == RADIUS_LIMIT:
            return f"the tool point is within {self.min_radius:g} m of the base (min_radius)"
        if limit == TILT_LIMIT:
            return f"the fingers tilt by over {math.degrees(self.max_tilt):g}° (max_tilt_degrees)"
        if limit == TABLE_LIMIT:
            return "the hand's body is too near the table (table_clearance)"
        axis = limit % 3
        low, high = self.workspace.low[axis], self.workspace.high[axis]
        value = low - violation_m if limit < HIGH_WALLS.start else high + violation_m
        return f"{'xyz'[axis]} = {value:.3f} m is outside the workspace ({low:.3g} to {high:.3g} m)"


class SafetyLimits(StrictConfig):
    """The `[limits]` section of a real rig's file."""

    table_clearance: float = Field(default=0.002, ge=0, le=0.5)
    """The smallest height of the fingertips and the hand's body above the table, in metres."""
    min_radius: float = Field(default=0.15, ge=0, le=1)
    """The smallest distance of the tool point from the base's axis, in metres."""
    max_tilt_degrees: float = Field(default=45, gt=0, le=180)
    """The largest angle of the fingers from straight down."""
    max_speed: float = Field(default=0.1, ge=0.03, le=0.25)
    """The top speed of every joint's centre, fingertip and corner of the hand, in m/s."""
    max_joint_speed_degrees: float = Field(default=45, ge=2, le=90)
    """The top speed of every joint, in degrees per second."""
    max_force: float = Field(default=15, ge=5, le=100)
    """The force on the tool above which a move is stopped, in newtons."""
    max_step: float = Field(default=0.05, ge=0.002, le=0.06)
    """How far one step may move the tool point from its measured position, in metres."""
    max_joint_change_degrees: float = Field(default=35, ge=1, le=60)
    """How far one step may turn any joint. This keeps the arm away from singularities."""
    arm_distance: float = Field(default=0.12, ge=0.02, le=1)
    """The smallest distance between the centre lines of two arms, in metres."""
    max_steps: int = Field(default=200, ge=1, le=10_000)
    """The largest number of steps in a policy's episode."""

    def with_reduced_speed(self) -> "SafetyLimits":
        """Return a copy with lower speeds, for an arm that is uncalibrated or past a limit."""
        lower_speeds = {
            "max_speed": min(self.max_speed, 0.05),
            "max_joint_speed_degrees": min(self.max_joint_speed_degrees, 20),
        }
        return self.model_copy(update=lower_speeds)

    def check_step_size(self, metres: float, joint_change: Vector) -> Refusal | None:
        """Refuse a step that moves the tool, or turns a joint, too far.

        Args:
            metres: The distance from the tool's measured position to its target.
            joint_change: How far each joint would turn, in radians.
        """
        if metres > self.max_step + 0.002:  # the margin is for the arm's tracking error
            return Refusal(f"a step of {metres:.3f} m is over max_step ({self.max_step:g} m)")
        degrees = np.degrees(np.abs(joint_change))
        if degrees.max() > self.max_joint_change_degrees:
            return Refusal(
                f"joint {degrees.argmax() + 1} would turn by {degrees.max():.0f}°, "
                "which is over max_joint_change_degrees"
            )
        return None

    def move_seconds(self, points: Vector, joint_change: Vector) -> float:
        """Return how long a move takes at the top speed that is allowed.

        Args:
            points: Points on the arm, at evenly spaced waypoints: (waypoints, points, 3).
            joint_change: How far each joint turns, in radians.
        """
        # The point that travels furthest in one segment sets the speed of the whole move.
        longest_segment_m = np.linalg.norm(np.diff(points, axis=0), axis=-1).max()
        travel_m = longest_segment_m * (len(points) - 1)
        turn_degrees = np.degrees(np.abs(joint_change).max())
        return float(
            max(MIN_MOVE_S, travel_m / self.max_speed, turn_degrees / self.max_joint_speed_degrees)
        )

    def check_arm_distance(self, left: Vector, right: Vector) -> Refusal | None:
        """Refuse moves that would bring two arms closer than `arm_distance`.

        Every waypoint of one arm is compared with every waypoint of the other, so their timing
        does not matter. Arms that are already too close may move apart.

        Args:
            left: One arm's joints and fingertips along its move: (waypoints, points, 3).
            right: The same for the other arm, in the same frame.
        """
        left_points, right_points = sample_centre_line(left), sample_centre_line(right)
        distance_at_start = cdist(left_points[0], right_points[0]).min()
        closest = cdist(np.concatenate(left_points), np.concatenate(right_points)).min()
        if closest >= min(self.arm_distance, distance_at_start - 1e-9):
            return None
        return Refusal(f"the arms would be {closest:.3f} m apart, which is under arm_distance")


def transform_points(poses: Frames, points: Sequence[Point] | Vector) -> Vector:
    """Transform points from the tool's frame to the rig's, once for each pose of the tool.

    Returns:
        An array of shape (poses, points, 3).
    """
    rotated: Vector = np.asarray(points) @ poses[:, :3, :3].transpose(0, 2, 1)
    return rotated + poses[:, None, :3, 3]


def sample_centre_line(points: Vector) -> Vector:
    """Sample an arm's centre line, which runs straight from each joint to the next.

    Args:
        points: The arm's joints and fingertips, of shape (waypoints, points, 3).

    Returns:
        An array of shape (waypoints, samples, 3).
    """
    samples = points[:, :-1] + LINK_FRACTIONS * np.diff(points, axis=1)
    return samples.transpose(1, 0, 2, 3).reshape(len(points), -1, 3)
