"""Whether arms have got anywhere."""

from collections.abc import Sequence

from showharness.types import ArmState

SAME_PLACE = 0.004
"""In metres, and in a quaternion's parts, where it is half a degree."""


def same_place(some: Sequence[ArmState], others: Sequence[ArmState]) -> bool:
    """The same poses, and the same grip on something or nothing."""
    return all(map(_same, some, others))


def _same(one: ArmState, other: ArmState) -> bool:
    gaps = (abs(a - b) for a, b in zip(one.pose, other.pose, strict=True))
    return one.holding == other.holding and all(gap < SAME_PLACE for gap in gaps)
