"""The interpreter of an arm that cannot take every rotation, such as one with five joints."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Refusal, Setpoint
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.units import TURNS, Unit

LEAST_TURN = 0.4
"""The share of a turn that the arm must make. One about an axis that is 45° off makes half."""


@dataclass(frozen=True)
class _Nearest(Setpoint):
    """A pose that the arm can take."""

    asked: Rotation
    """The rotation that the units have added up to. The arm returns to it where it can."""


class FewJointsInterpreter(Interpreter):
    """Its setpoint is the pose that the arm will really take, so the limits apply to that."""

    arm: RealArm

    def impossible(self, unit: Unit) -> bool:
        """A driver names turns as seen from its base, looking at the hand. A camera may not."""
        if unit.turn:
            x, y, _ = self.setpoint.position
            axis = Rotation.from_euler("z", -math.atan2(y, x)).apply(self.direction(unit.turn))
            unit = max(TURNS, key=lambda turn: float(axis @ np.array(turn.turn)))
        return unit in self.arm.driver.impossible_units

    def refusal(self, unit: Unit, step: StepSize) -> Refusal | None:
        arm = f"an arm with {len(self.arm.driver.chain.ready)} joints"
        if self.impossible(unit):
            return Refusal(f"{arm} cannot make this unit (its driver's impossible_units)")
        if unit.turn and self._turned(unit, step) is None:
            return Refusal(f"{arm} cannot make this turn from here")
        return None

    def target(self, unit: Unit, step: StepSize) -> Setpoint:
        plain = super().target(unit, step)
        if unit.turn:
            return self._turned(unit, step) or plain
        return (unit.shift and self._nearest(plain, self._asked())) or plain

    def _asked(self) -> Rotation:
        now = self.setpoint
        return now.asked if isinstance(now, _Nearest) else now.rotation

    def _nearest(self, place: Setpoint, asked: Rotation) -> Setpoint | None:
        if (joints := self.arm.solve(replace(place, rotation=asked))) is None:
            return None
        return _Nearest(place.position, self.arm.pose_at(joints).rotation, place.closed, asked)

    def _turned(self, unit: Unit, step: StepSize) -> Setpoint | None:
        """If the arm is too far from what was asked to follow it, the turn starts from the arm."""
        assert unit.turn
        now, axis = self.setpoint, self.direction(unit.turn)
        for start in (self._asked(), now.rotation):
            if target := self._nearest(now, Rotation.from_rotvec(step.radians * axis) * start):
                made = (target.rotation * now.rotation.inv()).as_rotvec() @ axis
                if made >= LEAST_TURN * step.radians:
                    return target
        return None
