"""A Piper's moves may follow its gripper's heading. Ours never do, so they are measured."""

import cmath
import math
from collections.abc import Sequence
from itertools import accumulate, groupby

from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError
from showharness.types import ArmState
from showharness.units import SHIFTS, Unit

LEVEL = {unit: complex(*unit.shift[:2]) for unit in SHIFTS if unit.shift and not unit.shift[2]}
"""Horizontal directions, with forward as 1 and left as i. A Piper's base has the same axes."""
ALIGNED_RAD = 0.3
"""A move this far off its axis ends 30% of a step from where our unit would."""
CLEAR_M, CLEAR_SHARE = 0.01, 0.7
"""Moves show a frame if they add up to this distance, and to this share of the way travelled."""
UPRIGHT = 0.1
"""A gripper that leans less has no heading, and the original then moves in the base's frame."""
MEND = "Record it again with `motion_frame: base` in the original's configuration."


def straighten(units: Sequence[Unit], states: Sequence[ArmState], in_doubt: bool) -> list[Unit]:
    """Name each move by where it went. `in_doubt` says that the recorder may follow the wrist."""
    straight, turns = list(units), list(accumulate(bool(unit.turn) for unit in units))
    level = (i for i, unit in enumerate(units) if unit in LEVEL)
    by_direction = {direction: unit for unit, direction in LEVEL.items()}
    for _, between_turns in groupby(level, turns.__getitem__):
        places = list(between_turns)
        moves = [_travel(states[i : i + 2]) / LEVEL[units[i]] for i in places]
        if (frame := _measured(moves)) is not None:
            for i in places:
                straight[i] = by_direction[LEVEL[units[i]] * frame]
        elif in_doubt and not _faces_forward(states[places[0]]):
            raise ShowHarnessError(
                "Its moves may follow the gripper's heading, and the recorded poses do not show "
                f"where step {places[0]} went. {MEND}"
            )
    return straight


def _travel(states: Sequence[ArmState]) -> complex:
    travel = complex(*states[-1].pose[:2]) - complex(*states[0].pose[:2])
    return 0 if cmath.isnan(travel) else travel


def _measured(moves: Sequence[complex]) -> complex | None:
    """The quarter turn, if any, from what the moves are named to where they went."""
    total = sum(moves, 0j)
    if abs(total) < max(CLEAR_M, CLEAR_SHARE * sum(map(abs, moves))):
        return None
    for frame in (1, 1j, -1j):
        if abs(cmath.phase(total / frame)) <= ALIGNED_RAD:
            return frame
    raise ShowHarnessError(
        f"Its moves go {abs(math.degrees(cmath.phase(total))):.0f}° off the directions that they "
        f"name, as they do when they follow the gripper's heading, so they are no units. {MEND}"
    )


def _faces_forward(state: ArmState) -> bool:
    """Whether the gripper's frame and the base's are the same."""
    if math.isnan(state.pose[0]):
        return False
    heading = complex(*Rotation.from_quat(state.pose[3:]).apply((0, 0, 1))[:2])
    return abs(heading) < UPRIGHT or abs(cmath.phase(heading)) <= ALIGNED_RAD
