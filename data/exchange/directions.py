"""Converts the original Show-Harness's tokens, whose directions depend on the robot, to units.

A token is an action's name in the original Show-Harness code ("the original"), such as `ROTATE_CW`.
A unit is one of our own discrete actions, such as `RT_YAW_CW`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.spatial.transform import Rotation

from showharness.data.exchange.wrist_frame import to_base_frame
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.types import ArmState
from showharness.units import TRANSLATIONS, Unit

MIN_TURN_RAD = 0.03
"""A measured turn that is smaller than this may be noise, so it does not show a direction."""
_TURN_SIGNS = {"ROTATE_CW": 1, "ROTATE_CCW": -1}


@dataclass(frozen=True)
class TokenDirections:
    """What the original's tokens mean on one robot."""

    forward: Unit
    """Our unit for the token `MV_FWD`."""
    clockwise: Unit | None = None
    """Our unit for the token `ROTATE_CW`. If None, it is measured from the recorded poses."""
    frame: Literal["base", "maybe_wrist", "likely_wrist"] = "base"
    """The frame of the horizontal moves.

    With `base`, the tokens are trusted. Otherwise the moves may be relative to the horizontal
    direction in which the gripper points, so their directions are measured from the poses. Where
    the poses show no direction, `maybe_wrist` trusts the tokens, and `likely_wrist` refuses the
    rollout unless the gripper's frame is aligned with the base frame.
    """

    def convert(self, tokens: Sequence[str], states: Sequence[ArmState]) -> list[Unit]:
        """Return the unit for each token of one arm, given the arm's state before each token."""
        same_name = (*TRANSLATIONS, Unit.GRASP, Unit.RELEASE, Unit.STILL, Unit.DONE)
        unit_by_token = {unit.value: unit for unit in same_name}
        unit_by_token |= _opposite_pair("MV_FWD", "MV_BACK", self.forward)
        if any(token in _TURN_SIGNS for token in tokens):
            clockwise = self.clockwise or _measure_clockwise(tokens, states)
            unit_by_token |= _opposite_pair("ROTATE_CW", "ROTATE_CCW", clockwise)
        for token in tokens:
            if token not in unit_by_token:
                raise unknown_name_error("token", token, sorted({*unit_by_token, *_TURN_SIGNS}))
        units = [unit_by_token[token] for token in tokens]
        if self.frame == "base":
            return units
        return to_base_frame(units, states, strict=self.frame == "likely_wrist")


ROBOT_DIRECTIONS = {
    "franka": TokenDirections(Unit.MV_BACK, Unit.RT_YAW_CCW),
    "piper": TokenDirections(Unit.MV_FWD, frame="maybe_wrist"),
    # The original's keyboard recorder writes this name, for one arm or two.
    "piper-dual": TokenDirections(Unit.MV_FWD, frame="likely_wrist"),
    # The original's web page writes this name.
    "piper_dual": TokenDirections(Unit.MV_FWD, frame="maybe_wrist"),
    "piper_sim": TokenDirections(Unit.MV_FWD),
    "piper_dual_sim": TokenDirections(Unit.MV_FWD),
    "sim": TokenDirections(Unit.MV_BACK),
}
"""The directions for each robot name that a rollout's `metadata.json` may hold."""


def _opposite_pair(token: str, opposite_token: str, unit: Unit) -> dict[str, Unit]:
    return {token: unit, opposite_token: unit.opposite or unit}


def _measure_clockwise(tokens: Sequence[str], states: Sequence[ArmState]) -> Unit:
    """Return the unit that `ROTATE_CW` means. All clear turns in the poses must agree on it."""
    meanings = set()
    for token, before, after in zip(tokens, states, states[1:], strict=False):
        if token in _TURN_SIGNS:
            yaw = _TURN_SIGNS[token] * _yaw_between(before, after)
            if abs(yaw) > MIN_TURN_RAD:
                meanings.add(Unit.RT_YAW_CCW if yaw > 0 else Unit.RT_YAW_CW)
    if len(meanings) != 1:
        raise ShowHarnessError(
            "It turns the gripper. Which way ROTATE_CW goes is known only for Franka, and the "
            "recorded poses do not show it. Leave this rollout out."
        )
    return meanings.pop()


def _yaw_between(before: ArmState, after: ArmState) -> float:
    """Return the turn about the base's z axis, in radians, counterclockwise as seen from above."""
    if math.isnan(before.pose[0]) or math.isnan(after.pose[0]):  # a pose was not recorded
        return 0
    turn = Rotation.from_quat(after.pose[3:]) * Rotation.from_quat(before.pose[3:]).inv()
    return float(turn.as_rotvec()[2])
