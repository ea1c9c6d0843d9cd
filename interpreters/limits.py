"""The safety layer: where a hand may be, and how far and how fast one step may take an arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

from showharness.interpreters.arms import Frames, Refusal, Setpoint, Vector
from showharness.tables import Point, Table

PATH_SLACK_M = 0.0005
"""Joints move on arcs, so a step along a wall may bulge through it by this much."""
OUTSIDE_M = 0.01
"""Contact leaves a hand less than this far past a limit. Any further, and it is outside."""
TILT_M_PER_RAD = 0.1
"""Turns a tilt into a length, so that one tolerance serves every limit."""
BONE_POINTS = np.linspace(0, 1, 9)[:, None, None, None]
SHORTEST_MOVE_S = 0.1


@dataclass(frozen=True)
class Workspace:
    """A box in the rig's frame, in metres."""

    low: Point
    high: Point

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low must be below high on every axis")


@dataclass(frozen=True)
class Envelope:
    """Where a hand may be. The box holds for each of `tips`, which are in the tool's frame."""

    workspace: Workspace
    tips: Sequence[Point] = ((0, 0, 0),)
    min_radius: float = 0
    """Of the tool point, from the z axis."""
    max_tilt: float = math.pi
    """Of the fingers, from straight down."""
    body: Vector | None = None
    """The corners of the hand's body. Only the box's floor holds for them, as it is the table:
    the other walls were drawn around the fingertips."""

    def check(self, start: Setpoint, poses: Frames, slack: float = 1e-9) -> Refusal | None:
        """Refuse poses past a limit, unless they are no further past it than `start`.

        Contact can leave an arm a hair outside, and it must be able to leave again.
        """
        allowed = np.maximum(self._excess(start.matrix[None])[0], 0)
        return self._beyond(poses, allowed + slack)

    def outside(self, pose: Setpoint, by: float = OUTSIDE_M) -> Refusal | None:
        return self._beyond(pose.matrix[None], by)

    def _beyond(self, poses: Frames, allowed: Vector | float) -> Refusal | None:
        worst = self._excess(poses).max(axis=0)
        broken = np.flatnonzero(~(worst <= allowed))  # so that NaN breaks every limit
        return Refusal(self._explain(int(broken[0]), worst[broken[0]])) if len(broken) else None

    def _excess(self, poses: Frames) -> Vector:
        """How far each pose is past the low walls, the high ones, the radius, tilt and table."""
        tips, excess = place(poses, self.tips), np.zeros((len(poses), 9))
        excess[:, :3] = self.workspace.low - tips.min(axis=1)
        excess[:, 3:6] = tips.max(axis=1) - self.workspace.high
        excess[:, 6] = self.min_radius - np.hypot(poses[:, 0, 3], poses[:, 1, 3])
        tilt = np.arccos(np.minimum(np.maximum(-poses[:, 2, 2], -1), 1))
        excess[:, 7] = (tilt - self.max_tilt) * TILT_M_PER_RAD
        if self.body is not None:
            lowest = poses[:, 2, 3] + (poses[:, 2, :3] @ self.body.T).min(axis=1)
            excess[:, 8] = self.workspace.low[2] - lowest
        return excess

    def _explain(self, limit: int, excess: float) -> str:
        if limit == 6:
            return f"the tool point is within {self.min_radius:g} m of the base (min_radius)"
        if limit == 7:
            return f"the fingers tilt by over {math.degrees(self.max_tilt):g}° (max_tilt_degrees)"
        if limit == 8:
            return "the hand's body is too near the table (table_clearance)"
        low, high = self.workspace.low[limit % 3], self.workspace.high[limit % 3]
        at = low - excess if limit < 3 else high + excess
        return (
            f"{'xyz'[limit % 3]} = {at:.3f} m is outside the workspace ({low:.3g} to {high:.3g} m)"
        )


class Limits(Table):
    """A real rig's `[limits]`, in metres, degrees, seconds and newtons."""

    table_clearance: float = Field(default=0.002, ge=0, le=0.5)
    min_radius: float = Field(default=0.15, ge=0, le=1)
    max_tilt_degrees: float = Field(default=45, gt=0, le=180)
    max_speed: float = Field(default=0.1, ge=0.03, le=0.25)
    max_joint_speed_degrees: float = Field(default=45, ge=2, le=90)
    max_force: float = Field(default=15, ge=5, le=100)
    max_step: float = Field(default=0.05, ge=0.002, le=0.06)
    max_joint_change_degrees: float = Field(default=35, ge=1, le=60)
    arm_distance: float = Field(default=0.12, ge=0.02, le=1)
    max_steps: int = Field(default=200, ge=1, le=10_000)

    def slow(self) -> "Limits":
        """For an arm that is outside its limits, or has none yet."""
        slower = {
            "max_speed": min(self.max_speed, 0.05),
            "max_joint_speed_degrees": min(self.max_joint_speed_degrees, 20),
        }
        return self.model_copy(update=slower)

    def check_stride(self, metres: float, joint_change: Vector) -> Refusal | None:
        if metres > self.max_step + 0.002:  # measured, so it holds the arm's tracking error
            return Refusal(f"a step of {metres:.3f} m is over max_step ({self.max_step:g} m)")
        if (degrees := np.degrees(np.abs(joint_change))).max() > self.max_joint_change_degrees:
            return Refusal(
                f"joint {degrees.argmax() + 1} would turn by {degrees.max():.0f}°, "
                "which is over max_joint_change_degrees"
            )
        return None

    def seconds(self, points: Vector, joint_change: Vector) -> float:
        """How long a move takes at top speed. `points` follow the arm at even stages of it."""
        travel = np.linalg.norm(np.diff(points, axis=0), axis=-1).max() * (len(points) - 1)
        turn = np.degrees(np.abs(joint_change).max())
        return float(
            max(SHORTEST_MOVE_S, travel / self.max_speed, turn / self.max_joint_speed_degrees)
        )

    def check_apart(self, left: Vector, right: Vector) -> Refusal | None:
        """Each is an arm's joints and fingertips, in one frame, at the stages of its move.

        Every stage of one is held against every stage of the other, so timing does not matter.
        Arms that are too close already may move apart.
        """
        ours, theirs = bones(left), bones(right)
        now = cdist(ours[0], theirs[0]).min()
        least = cdist(np.concatenate(ours), np.concatenate(theirs)).min()
        if least >= min(self.arm_distance, now - 1e-9):
            return None
        return Refusal(f"the arms would be {least:.3f} m apart, which is under arm_distance")


def place(poses: Frames, points: Sequence[Point] | Vector) -> Vector:
    """Points of the tool's frame, in the rig's: poses x points x 3."""
    turned: Vector = np.asarray(points) @ poses[:, :3, :3].transpose(0, 2, 1)
    return turned + poses[:, None, :3, 3]


def bones(points: Vector) -> Vector:
    """Points along the line through an arm's joints, at each stage: stages x points x 3."""
    along = points[:, :-1] + BONE_POINTS * np.diff(points, axis=1)
    return along.transpose(1, 0, 2, 3).reshape(len(points), -1, 3)
