"""Checks that two real arms keep a safe distance from each other while they move."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from showharness.interpreters.arms import Frames, PlannedMotion, Refusal, Vector
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.limits import sample_centre_line, transform_points
from showharness.interpreters.rig.calibration import ArmCalibration


@dataclass(frozen=True)
class _ArmSweep:
    """The space that one arm passes through in a motion, in the frame that both arms share."""

    arm: RealArm
    poses: Frames
    """The tool's pose at each waypoint: (waypoints, 4, 4)."""
    points: Vector
    """The positions of the joints and fingertips, in metres: (waypoints, points, 3)."""
    base_axis: Vector
    """Points along the vertical axis of the arm's base, in metres: (points, 3)."""

    @classmethod
    def from_motion(cls, arm: RealArm, motion: PlannedMotion | None, placement: Frames) -> Self:
        """Return the sweep of a motion. `placement` maps the arm's frame to the shared frame."""
        waypoints = slice(None)
        if motion is None or motion.joints is None:
            # The arm stays where it is, so its sweep is one waypoint: its measured posture.
            motion = arm.plan_joints(arm.driver.joints())
            waypoints = slice(1)
        assert motion.poses is not None
        assert motion.points is not None
        rotation = placement[:3, :3].T  # transposed, because the points are rows
        translation = placement[:3, 3]
        points = motion.points[waypoints] @ rotation + translation
        base_axis = arm.base_axis_points() @ rotation + translation
        return cls(arm, placement @ motion.poses[waypoints], points, base_axis)

    def check_hand(self, other: "_ArmSweep") -> Refusal | None:
        """Return a refusal if this arm's hand comes too near the other arm or its base.

        The limit `arm_distance` is between two centre lines. Here the distance is measured from the
        surface of the hand, so half of that limit applies.
        """
        other_arm_points = np.hstack(
            [sample_centre_line(other.points), transform_points(other.poses, other.arm.hand.edges)]
        )
        for points, min_gap, description in (
            (
                other_arm_points,
                self.arm.limits.arm_distance / 2,
                "other arm, which is under half arm_distance",
            ),
            (
                other.base_axis[None],
                other.arm.base_radius,
                "other base, which is under base_radius",
            ),
        ):
            start_gap = self.arm.hand.distance(self.poses[:1], points[0])[0]
            gap = self.arm.hand.distance(self.poses, np.concatenate(points)).min()
            # A hand that starts too near may move if it comes no nearer. NaN is refused too.
            if not gap >= min(min_gap, start_gap - 1e-9):
                return Refusal(f"a hand would be {gap:.3f} m from the {description}")
        return None


def check_arms_apart(
    calibrations: Mapping[str, ArmCalibration],
    arms: Mapping[str, RealArm],
    motions: Mapping[str, PlannedMotion],
) -> Refusal | None:
    """Return a refusal if the motions would bring two arms too near each other.

    An arm that has no motion is assumed to stay where it is measured to be. Arms that are already
    too near may move apart. Each argument maps the name of an arm to its value.
    """
    if len(arms) < 2:
        return None
    first, second = (
        _ArmSweep.from_motion(arm, motions.get(name), calibrations[name].placement())
        for name, arm in arms.items()
    )
    centre_line_refusal = first.arm.limits.check_arm_distance(first.points, second.points)
    return centre_line_refusal or first.check_hand(second) or second.check_hand(first)
