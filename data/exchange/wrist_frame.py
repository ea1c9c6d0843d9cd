"""Converts moves that were recorded in the gripper's frame to units in the base's frame.

In the original Show-Harness, a Piper's horizontal moves may be relative to the heading of its
gripper, which is the horizontal direction in which the gripper points. Our units (discrete actions
such as `MV_LEFT`) are always in the base's frame. Rollouts do not record which frame was used, so
the frame is measured from the poses.

Horizontal vectors are complex numbers here, with forward as 1 and left as i, as in a Piper's base
frame. Multiplying by i turns a vector a quarter turn to the left, and dividing one vector by
another gives the turn between them.
"""

import cmath
import math
from collections.abc import Sequence

from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError
from showharness.types import ArmState
from showharness.units import TRANSLATIONS, Unit

HORIZONTAL = {
    unit: complex(*unit.translation[:2])
    for unit in TRANSLATIONS
    if unit.translation and not unit.translation[2]
}
"""The direction of each unit that moves horizontally."""
MAX_ANGLE_ERROR_RAD = 0.3
"""The largest allowed angle between a move and a unit's direction. At this angle, the move ends 30%
of a step away from its target."""
MIN_TRAVEL_M = 0.01
"""The frame of a group of moves is measured only if their vector sum is at least this long."""
MIN_AGREEMENT = 0.7
"""The frame of a group of moves is measured only if the length of their vector sum is at least this
fraction of the sum of their lengths."""
MIN_TILT = 0.1
"""If the sine of the gripper's tilt from vertical is below this, the gripper has no heading.

The original then moves in the base's frame.
"""
_FIX = "Record it again with `motion_frame: base` in the original's configuration."


def to_base_frame(units: Sequence[Unit], states: Sequence[ArmState], strict: bool) -> list[Unit]:
    """Replace each horizontal move by the unit for the direction in which the arm really went.

    Args:
        states: The arm's state before each unit.
        strict: Refuse moves whose direction the poses do not show, unless the gripper's frame is
            the same as the base's. If False, such moves are left as they are.
    """
    converted = list(units)
    unit_by_direction = {direction: unit for unit, direction in HORIZONTAL.items()}
    for indices in _moves_between_turns(units):
        # Dividing by the named direction gives the same heading for all moves made in one frame.
        relative_moves = [_displacement(states, i) / HORIZONTAL[units[i]] for i in indices]
        rotation = _measure_rotation(relative_moves)
        if rotation is not None:
            for i in indices:
                converted[i] = unit_by_direction[HORIZONTAL[units[i]] * rotation]
        elif strict and not _frames_are_aligned(states[indices[0]]):
            raise ShowHarnessError(
                "Its moves may follow the gripper's heading, and the recorded poses do not show "
                f"where step {indices[0]} went. {_FIX}"
            )
    return converted


def _moves_between_turns(units: Sequence[Unit]) -> list[list[int]]:
    """Group the indices of the horizontal moves. A turn changes the frame, so it ends a group."""
    groups: list[list[int]] = [[]]
    for index, unit in enumerate(units):
        if unit.rotation:
            groups.append([])
        elif unit in HORIZONTAL:
            groups[-1].append(index)
    return [group for group in groups if group]


def _displacement(states: Sequence[ArmState], index: int) -> complex:
    """Return how far the arm moved horizontally in a step, in metres, or 0 if that is unknown."""
    if index + 1 == len(states):
        return 0
    displacement = complex(*states[index + 1].pose[:2]) - complex(*states[index].pose[:2])
    return 0 if cmath.isnan(displacement) else displacement


def _measure_rotation(relative_moves: Sequence[complex]) -> complex | None:
    """Return the turn from the named directions to the measured ones, or None if it is unclear.

    The result is 1 for no turn, i for a quarter turn to the left, or -i for a quarter turn to the
    right. Any other turn is an error, because no unit makes such a move.
    """
    total = sum(relative_moves, 0j)
    path_length = sum(abs(move) for move in relative_moves)
    if abs(total) < max(MIN_TRAVEL_M, MIN_AGREEMENT * path_length):
        return None
    for rotation in (1, 1j, -1j):
        if abs(cmath.phase(total / rotation)) <= MAX_ANGLE_ERROR_RAD:
            return rotation
    degrees = abs(math.degrees(cmath.phase(total)))
    raise ShowHarnessError(
        f"Its moves go {degrees:.0f}° off the directions that they name, as they do when they "
        f"follow the gripper's heading, so they match no unit. {_FIX}"
    )


def _frames_are_aligned(state: ArmState) -> bool:
    """True if the gripper points forward or vertically, so that both frames give the same moves."""
    if math.isnan(state.pose[0]):
        return False
    gripper_axis = Rotation.from_quat(state.pose[3:]).apply((0, 0, 1))
    heading = complex(*gripper_axis[:2])
    return abs(heading) < MIN_TILT or abs(cmath.phase(heading)) <= MAX_ANGLE_ERROR_RAD
