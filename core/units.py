"""The 16 units: the actions that a person or a model chooses, and an interpreter executes.

An *interpreter* is the code that turns a unit into the motion of one kind of arm. The *tool point*
is the point between the fingertips.
"""

from enum import StrEnum
from typing import Self

Axis = tuple[int, int, int]
"""A direction in the reference camera's frame: (forward, left, up)."""

DEFAULT_STEP_M = 0.02
"""The default distance of one translation, in metres."""
DEFAULT_STEP_RAD = 0.2617993877991494
"""The default angle of one rotation, in radians: 15 degrees."""


class Unit(StrEnum):
    """One step of one arm. Each member is declared as: name, effect, translation, rotation."""

    effect: str
    """The words that explain the unit in a model's prompt."""
    translation: Axis | None
    """The direction in which the tool point moves. Only `MV_` units have one."""
    rotation: Axis | None
    """The right-handed axis of rotation, through the tool point. Only `RT_` units have one."""

    def __new__(
        cls,
        name: str,
        effect: str = "",
        translation: Axis | None = None,
        rotation: Axis | None = None,
    ) -> Self:
        unit = str.__new__(cls, name)
        unit._value_ = name
        unit.effect = effect
        unit.translation = translation
        unit.rotation = rotation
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
        """The unit that undoes this one. It is None for `STILL` and `DONE`."""
        if self in (Unit.STILL, Unit.DONE):
            return None
        # The units are declared in pairs of opposites.
        units = list(Unit)
        index = units.index(self)
        return units[index + 1] if index % 2 == 0 else units[index - 1]


Action = tuple[Unit, ...]
"""One unit per arm, left first."""

TRANSLATIONS = tuple(unit for unit in Unit if unit.translation)
"""The six `MV_` units."""
LEVEL_UNITS = (Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT)
"""The four moves that keep the height."""
ROTATIONS = tuple(unit for unit in Unit if unit.rotation)
"""The six `RT_` units."""
GRIPPER_UNITS = (Unit.GRASP, Unit.RELEASE)
"""The two units that close or open the gripper."""


def legal_next_units(earlier: Action) -> tuple[Unit, ...]:
    """Return the units that the next arm may choose, given those of the arms before it.

    The only rule is that either all arms choose `DONE`, or no arm chooses it.
    """
    if not earlier:
        return tuple(Unit)
    if earlier[0] is Unit.DONE:
        return (Unit.DONE,)
    return tuple(unit for unit in Unit if unit is not Unit.DONE)


def is_legal(action: Action, arms: int) -> bool:
    """Return True if the action has one legal unit for each of `arms` arms."""
    return len(action) == arms and all(
        isinstance(unit, Unit) and unit in legal_next_units(action[:i])
        for i, unit in enumerate(action)
    )
