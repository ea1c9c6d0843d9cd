"""Whether the target is far, told without a model."""

from itertools import takewhile

from showharness.types import Decision, Observation
from showharness.units import Unit

SURE = 0.9


def is_far(seen: Observation, decision: Decision, stride_m: float, high_m: float) -> bool:
    """Whether every arm that moves can go `stride_m` that way, with little to lose.

    It repeats its last move, has not gone the other way since its gripper last acted, is sure
    where it tells, and ends at least `high_m` up. A rise is never far: nothing brings an
    adapter back from above the heights that it was trained at.
    """
    moving = [arm for arm, unit in enumerate(decision.action) if unit is not Unit.STILL]
    if not (moving and seen.past and seen.past[-1].result == "ok"):
        return False
    return all(_is_far(seen, decision, arm, stride_m, high_m) for arm in moving)


def _is_far(seen: Observation, decision: Decision, arm: int, stride: float, high: float) -> bool:
    if not (unit := decision.action[arm]).shift or unit is Unit.MV_UP:
        return False
    backward = (move.executed[arm] for move in reversed(seen.past))
    since = list(takewhile(lambda past: past not in (Unit.GRASP, Unit.RELEASE), backward))
    sure = not decision.probabilities or decision.probabilities[arm].get(unit, 0) >= SURE
    height = seen.arm_states[arm].pose[2] + stride * unit.shift[2]
    return since[:1] == [unit] and unit.opposite not in since and sure and height >= high
