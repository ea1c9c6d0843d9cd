"""Names the cause of a failed episode, from the arms' states."""

from collections.abc import Sequence
from typing import Literal

from showharness.data.schema import EndReason
from showharness.dithering import StallTracker
from showharness.types import ArmState

Cause = Literal[
    "wrong object",
    "drop",
    "missed grasp",
    "early DONE",
    "halted",
    "stopped",
    "dithering",
    "out of steps",
]


def diagnose(
    states: Sequence[tuple[ArmState, ...]],
    end_reason: EndReason,
    wrong_object: bool,
    goal_reached: bool,
    needs_grasp: bool,
) -> Cause:
    """Return the first cause that applies, so that an early mistake is named and not its result.

    "dithering" means that the arms kept returning to places where they had already been.

    Args:
        states: The arms' states before each step.
        wrong_object: Whether an arm took an object that the task did not ask for.
        goal_reached: Whether the task was complete, and only `DONE` was missing.
        needs_grasp: Whether the task needs an arm to hold something.
    """
    if end_reason == "halted":  # the policy might still have mended an earlier mistake
        return "halted"
    if states and not goal_reached:
        ever_held = any(arm.holding for arms in states for arm in arms)
        ever_closed = any(arm.gripper_closed for arms in states for arm in arms)
        holds_at_end = any(arm.holding for arm in states[-1])
        if wrong_object:
            return "wrong object"
        if needs_grasp and ever_held and not holds_at_end:
            return "drop"
        if needs_grasp and ever_closed and not ever_held:
            return "missed grasp"
    if end_reason == "done":
        return "early DONE"
    if end_reason != "max_steps":
        return "stopped"
    tracker = StallTracker()
    for arms in states:
        tracker.visit(arms)
    return "dithering" if tracker.is_dithering else "out of steps"
