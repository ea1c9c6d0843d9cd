"""Guesses whether the target is still far, from the arm's own moves and without a model."""

from showharness.types import Decision, Observation
from showharness.units import GRIPPER_UNITS, Unit

MIN_PROBABILITY = 0.9
"""If the policy gives its chosen move a lower probability than this, the target may be near."""


def is_target_far(
    observation: Observation, decision: Decision, distance_m: float, min_height_m: float
) -> bool:
    """Return True if every moving arm can go `distance_m` in its direction with little risk.

    The last step must have succeeded, and each arm that moves must meet all of these conditions:

    - It repeats its last move, which is a translation.
    - It has not moved the opposite way since its gripper last opened or closed.
    - The policy is confident, if it gives probabilities.
    - It would end at least `min_height_m` above the table.
    - It does not move up. An adapter (a fine-tuned policy) cannot bring the arm back down from a
      height that is above all heights in its training data.
    """
    moving_arms = [arm for arm, unit in enumerate(decision.action) if unit is not Unit.STILL]
    if not moving_arms or not observation.past or observation.past[-1].result != "ok":
        return False
    return all(
        _is_far_for_arm(observation, decision, arm, distance_m, min_height_m) for arm in moving_arms
    )


def _is_far_for_arm(
    observation: Observation, decision: Decision, arm: int, distance_m: float, min_height_m: float
) -> bool:
    unit = decision.action[arm]
    if not unit.translation or unit is Unit.MV_UP:
        return False
    recent_units = _units_since_gripper_acted(observation, arm)
    keeps_direction = recent_units[:1] == [unit] and unit.opposite not in recent_units
    is_confident = (
        not decision.probabilities or decision.probabilities[arm].get(unit, 0) >= MIN_PROBABILITY
    )
    end_height_m = observation.arm_states[arm].pose[2] + distance_m * unit.translation[2]
    return keeps_direction and is_confident and end_height_m >= min_height_m


def _units_since_gripper_acted(observation: Observation, arm: int) -> list[Unit]:
    """Return the arm's units (named steps) since its last `GRASP` or `RELEASE`, newest first."""
    units = []
    for move in reversed(observation.past):
        if move.executed[arm] in GRIPPER_UNITS:
            break
        units.append(move.executed[arm])
    return units
