"""Why an episode failed, going by what the arms felt and did."""

from collections.abc import Sequence
from typing import Literal

from showharness.data.schema import EndReason
from showharness.deploy.places import Idleness
from showharness.types import ArmState

Cause = Literal[
    "wrong object", "drop", "missed grasp", "early DONE", "stopped", "dithering", "out of steps"
]
WINDOW, FEW_PLACES = 12, 4
"""An arm dithers if its last steps, this many, visit no more than that many places."""

States = Sequence[tuple[ArmState, ...]]
"""Before each step."""


def diagnose(states: States, end_reason: EndReason, mistaken: bool, achieved: bool) -> Cause:
    """The first that applies, so an early mistake is named and not what followed from it.

    `mistaken`: an arm took something that was not asked for. `achieved`: only `DONE` was lacking.
    """
    if states and not achieved:
        if mistaken:
            return "wrong object"
        if not _holds(states[-1]) and any(map(_holds, states)):
            return "drop"
        if not any(map(_holds, states)) and any(arm.gripper_closed for s in states for arm in s):
            return "missed grasp"
    if end_reason == "done":
        return "early DONE"
    if end_reason != "max_steps":
        return "stopped"
    return "dithering" if _dithers(states) else "out of steps"


def _holds(arms: tuple[ArmState, ...]) -> bool:
    return any(arm.holding for arm in arms)


def _dithers(states: States) -> bool:
    idleness = Idleness()
    for arms in states[-WINDOW:]:
        idleness.visit(arms)
    return len(states) >= WINDOW and len(idleness.places) <= FEW_PLACES
