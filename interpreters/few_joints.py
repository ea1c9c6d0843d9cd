"""The interpreter for an arm with fewer than six joints, which cannot reach every orientation.

A *unit* is one discrete action, such as `MV_LEFT` or `RT_YAW_CW`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Refusal, Setpoint
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.units import ROTATIONS, Unit

MIN_TURN_FRACTION = 0.4
"""A rotation unit is refused if the arm would achieve less than this fraction of its angle.

An arm whose nearest axis is 45° from the requested axis achieves half of the angle, so its rotation
is still allowed.
"""


@dataclass(frozen=True)
class _ReachableSetpoint(Setpoint):
    """A pose that the arm can reach, which remembers the orientation that was requested."""

    requested_rotation: Rotation
    """The orientation that all rotation units so far ask for. The arm takes it wherever it can."""


class FewJointsInterpreter(Interpreter):
    """An interpreter that replaces each target by the nearest pose that the arm can reach.

    The setpoint is therefore the pose that the arm will really take, and the limits apply to that
    pose.
    """

    arm: RealArm

    def is_impossible(self, unit: Unit) -> bool:
        if unit.rotation:
            # Units are in the camera's frame, but a driver names its impossible rotations as seen
            # from the base, looking at the hand. Find the unit that is nearest in that frame.
            x, y, _ = self.setpoint.position
            axis = Rotation.from_euler("z", -math.atan2(y, x)).apply(self.direction(unit.rotation))
            unit = max(ROTATIONS, key=lambda turn: float(axis @ np.array(turn.rotation)))
        return unit in self.arm.driver.impossible_units

    def refusal(self, unit: Unit, step: StepSize) -> Refusal | None:
        subject = f"an arm with {len(self.arm.driver.chain.ready)} joints"
        if self.is_impossible(unit):
            return Refusal(f"{subject} cannot make this unit (its driver's impossible_units)")
        if unit.rotation and self._turn_target(unit, step) is None:
            return Refusal(f"{subject} cannot make this turn from here")
        return None

    def target(self, unit: Unit, step: StepSize) -> Setpoint:
        ideal = super().target(unit, step)
        if unit.rotation:
            return self._turn_target(unit, step) or ideal
        if unit.translation:
            return self._nearest_reachable(ideal, self._requested_rotation()) or ideal
        return ideal

    def _requested_rotation(self) -> Rotation:
        if isinstance(self.setpoint, _ReachableSetpoint):
            return self.setpoint.requested_rotation
        return self.setpoint.rotation

    def _nearest_reachable(self, target: Setpoint, requested: Rotation) -> Setpoint | None:
        """Return the pose at `target`'s position whose orientation is nearest to `requested`."""
        joints = self.arm.solve(replace(target, rotation=requested))
        if joints is None:
            return None
        achieved = self.arm.pose_at(joints).rotation
        return _ReachableSetpoint(target.position, achieved, target.closed, requested)

    def _turn_target(self, unit: Unit, step: StepSize) -> Setpoint | None:
        """Return the target of a rotation unit, or None if the arm would turn too little."""
        assert unit.rotation
        current = self.setpoint
        axis = self.direction(unit.rotation)
        # The requested orientation may be so far from the arm's that turning it moves nothing.
        # The second try therefore starts from the orientation that the arm has.
        for start in (self._requested_rotation(), current.rotation):
            requested = Rotation.from_rotvec(step.radians * axis) * start
            target = self._nearest_reachable(current, requested)
            if target is not None:
                achieved_rad = (target.rotation * current.rotation.inv()).as_rotvec() @ axis
                if achieved_rad >= MIN_TURN_FRACTION * step.radians:
                    return target
        return None
