"""Keeps two real arms apart, by where each one is now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from showharness.interpreters.arms import Frames, Motion, Refusal, Vector
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.limits import bones, place
from showharness.interpreters.rig.calibration import ArmCalibration


@dataclass(frozen=True)
class _Sweep:
    """An arm at each stage of its motion, in the frame that the two share."""

    arm: RealArm
    poses: Frames
    points: Vector
    column: Vector

    @classmethod
    def of(cls, arm: RealArm, motion: Motion | None, placement: Frames) -> Self:
        stages = slice(None)
        if motion is None or motion.joints is None:
            motion, stages = arm.plan_joints(arm.driver.joints()), slice(1)
        assert motion.poses is not None
        assert motion.points is not None
        turn, shift = placement[:3, :3].T, placement[:3, 3]
        points, column = motion.points[stages] @ turn + shift, arm.column() @ turn + shift
        return cls(arm, placement @ motion.poses[stages], points, column)

    def check_hand(self, other: "_Sweep") -> Refusal | None:
        """`arm_distance` is between centre lines, so a surface is held to half of it."""
        parts = np.hstack([bones(other.points), place(other.poses, other.arm.hand.edges)])
        for points, least, what in (
            (
                parts,
                self.arm.limits.arm_distance / 2,
                "other arm, which is under half arm_distance",
            ),
            (other.column[None], other.arm.base_radius, "other base, which is under base_radius"),
        ):
            now = self.arm.hand.distance(self.poses[:1], points[0])[0]
            gap = self.arm.hand.distance(self.poses, np.concatenate(points)).min()
            if not gap >= min(least, now - 1e-9):
                return Refusal(f"a hand would be {gap:.3f} m from the {what}")
        return None


def check_apart(
    measured: Mapping[str, ArmCalibration],
    arms: Mapping[str, RealArm],
    motions: Mapping[str, Motion],
) -> Refusal | None:
    """An arm with no motion is read, and taken to stay there. Arms too close may move apart."""
    if len(arms) < 2:
        return None
    one, other = (_Sweep.of(a, motions.get(n), measured[n].placement()) for n, a in arms.items())
    centre_lines = one.arm.limits.check_apart(one.points, other.points)
    return centre_lines or one.check_hand(other) or other.check_hand(one)
