"""From the original's tokens, whose meaning depends on the robot, to our units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.spatial.transform import Rotation

from showharness.data.exchange.wrist_frame import straighten
from showharness.errors import ShowHarnessError, unknown
from showharness.types import ArmState
from showharness.units import SHIFTS, Unit

CLEAR_TURN_RAD = 0.03
_SPIN = {"ROTATE_CW": 1, "ROTATE_CCW": -1}


@dataclass(frozen=True)
class Directions:
    forward: Unit
    """What the original's `MV_FWD` is to us."""
    clockwise: Unit | None = None
    """What its `ROTATE_CW` is. Where that is not known, the recorded poses must show it."""
    frame: Literal["base", "measured", "in doubt"] = "base"
    """Moves are checked against the poses, unless they are always in the base's frame. In doubt,
    poses that show nothing are not enough."""

    def convert(self, tokens: Sequence[str], states: Sequence[ArmState]) -> list[Unit]:
        units = {u.value: u for u in (*SHIFTS, Unit.GRASP, Unit.RELEASE, Unit.STILL, Unit.DONE)}
        units |= _pair(("MV_FWD", "MV_BACK"), self.forward)
        if _SPIN.keys() & tokens:
            units |= _pair(tuple(_SPIN), self.clockwise or _measured(tokens, states))
        if strange := [token for token in tokens if token not in units]:
            raise unknown("token", strange[0], sorted(units.keys() | _SPIN.keys()))
        named = [units[token] for token in tokens]
        if self.frame == "base":
            return named
        return straighten(named, states, self.frame == "in doubt")


ROBOTS = {
    "franka": Directions(Unit.MV_BACK, Unit.RT_YAW_CCW),
    "piper": Directions(Unit.MV_FWD, frame="measured"),
    "piper-dual": Directions(Unit.MV_FWD, frame="in doubt"),  # from the keyboard, one arm or two
    "piper_dual": Directions(Unit.MV_FWD, frame="measured"),  # from the web page
    "piper_sim": Directions(Unit.MV_FWD),
    "piper_dual_sim": Directions(Unit.MV_FWD),
    "sim": Directions(Unit.MV_BACK),
}


def _pair(tokens: Sequence[str], unit: Unit) -> dict[str, Unit]:
    return {tokens[0]: unit, tokens[1]: unit.opposite or unit}


def _measured(tokens: Sequence[str], states: Sequence[ArmState]) -> Unit:
    steps = zip(tokens, states, states[1:], strict=False)
    yaws = [_SPIN[token] * _yaw(before, after) for token, before, after in steps if token in _SPIN]
    clear = {yaw > 0 for yaw in yaws if abs(yaw) > CLEAR_TURN_RAD}
    if len(clear) != 1:
        raise ShowHarnessError(
            "It turns the gripper. Which way ROTATE_CW goes is known only for Franka, and the "
            "recorded poses do not show it. Leave this rollout out."
        )
    return Unit.RT_YAW_CCW if clear.pop() else Unit.RT_YAW_CW


def _yaw(before: ArmState, after: ArmState) -> float:
    """Radians about the base's z axis, counterclockwise from above."""
    if math.isnan(before.pose[0] + after.pose[0]):
        return 0
    turn = Rotation.from_quat(after.pose[3:]) * Rotation.from_quat(before.pose[3:]).inv()
    return float(turn.as_rotvec()[2])
