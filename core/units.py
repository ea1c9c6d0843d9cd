"""The 16 units: what a person presses, a model says and an interpreter executes."""

from enum import StrEnum
from typing import Self

Axis = tuple[int, int, int]
"""A direction in the reference camera's frame: (forward, left, up)."""

STEP_M = 0.02
STEP_RAD = 0.2617993877991494  # 15 degrees


class Unit(StrEnum):
    """One step of one arm, with the sentence that tells a model its effect."""

    effect: str
    shift: Axis | None
    """The direction in which the tool point moves."""
    turn: Axis | None
    """The right-handed axis about which the gripper turns, through the tool point."""

    def __new__(
        cls, name: str, effect: str = "", shift: Axis | None = None, turn: Axis | None = None
    ) -> Self:
        unit = str.__new__(cls, name)
        unit._value_, unit.effect, unit.shift, unit.turn = name, effect, shift, turn
        return unit

    MV_FWD = "MV_FWD", "move away from the camera, up the picture", (1, 0, 0)
    MV_BACK = "MV_BACK", "move toward the camera, down the picture", (-1, 0, 0)
    MV_LEFT = "MV_LEFT", "move left in the picture", (0, 1, 0)
    MV_RIGHT = "MV_RIGHT", "move right in the picture", (0, -1, 0)
    MV_UP = "MV_UP", "rise from the table", (0, 0, 1)
    MV_DOWN = "MV_DOWN", "descend toward the table", (0, 0, -1)
    RT_ROLL_LEFT = "RT_ROLL_LEFT", "swing the fingertips left", None, (1, 0, 0)
    RT_ROLL_RIGHT = "RT_ROLL_RIGHT", "swing the fingertips right", None, (-1, 0, 0)
    RT_PITCH_FWD = "RT_PITCH_FWD", "swing the fingertips away", None, (0, -1, 0)
    RT_PITCH_BACK = "RT_PITCH_BACK", "swing the fingertips toward the camera", None, (0, 1, 0)
    RT_YAW_CW = "RT_YAW_CW", "turn clockwise, seen from above", None, (0, 0, -1)
    RT_YAW_CCW = "RT_YAW_CCW", "turn counterclockwise, seen from above", None, (0, 0, 1)
    GRASP = "GRASP", "close the gripper"
    RELEASE = "RELEASE", "open the gripper"
    STILL = "STILL", "stay in place"
    DONE = "DONE", "the task is complete"

    @property
    def opposite(self) -> "Unit | None":
        """The unit that takes this one back. The two are declared side by side."""
        units = list(Unit)
        return None if self in (Unit.STILL, Unit.DONE) else units[units.index(self) ^ 1]


Action = tuple[Unit, ...]
"""One unit per arm, left first."""

SHIFTS = tuple(unit for unit in Unit if unit.shift)
TURNS = tuple(unit for unit in Unit if unit.turn)


def legal_after(earlier: Action) -> tuple[Unit, ...]:
    """The units open to the next arm, given the arms before it: `DONE` is for all or none."""
    if not earlier:
        return tuple(Unit)
    return tuple(unit for unit in Unit if (unit is Unit.DONE) == (earlier[0] is Unit.DONE))


def is_legal(action: Action, arms: int) -> bool:
    return len(action) == arms and all(
        isinstance(unit, Unit) and unit in legal_after(action[:i]) for i, unit in enumerate(action)
    )
