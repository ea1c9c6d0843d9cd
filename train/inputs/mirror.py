"""Turns a step into its mirror image, in which left and right are swapped.

The instruction of a mirrored step says that it is mirrored. So such a step never contradicts a
recorded one, even if the instruction names a side or a camera looks from an angle.
"""

from dataclasses import replace

from showharness.types import Observation
from showharness.units import Action, Unit

MIRRORED_TASK = "{task} Mirrored."


def mirror_action(action: Action) -> Action:
    """Return the action that looks, in a mirrored picture, as `action` does in the picture."""
    return tuple(map(_mirror_unit, action))


def mirror_words(observation: Observation) -> Observation:
    """Return the observation with the instruction and past moves that fit mirrored pictures."""
    past = tuple(replace(move, executed=mirror_action(move.executed)) for move in observation.past)
    return replace(observation, task=MIRRORED_TASK.format(task=observation.task), past=past)


def _mirror_unit(unit: Unit) -> Unit:
    # A mirror reverses a move along the left axis, and a turn about either of the other axes.
    is_reversed = (unit.translation and unit.translation[1]) or (
        unit.rotation and not unit.rotation[1]
    )
    return unit.opposite if is_reversed and unit.opposite else unit
