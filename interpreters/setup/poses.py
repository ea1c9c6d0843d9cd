"""`rig home` and `rig park`: move real arms to their home poses and to their park poses.

The *home pose* is where an episode starts. The *park pose* is where an arm waits between uses. A
*unit* is one discrete action, such as `MV_UP`.
"""

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Refusal
from showharness.interpreters.homing import finish_homing, next_homing_action
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.jog import prepare_joggers
from showharness.operator_input import Operator, confirm
from showharness.progress import print_status

REST_TOLERANCE_RAD = np.radians(10)
"""An arm with no brakes is switched off only if every joint is this near to its rest angle."""


def go_home(rig: RealRig, operator: Operator, already_confirmed: bool = False) -> None:
    """Move every arm to its home pose, and offer to open each closed gripper.

    An arm inside its limits moves by ordinary units, after one confirmation. An arm outside them,
    or an arm whose path is refused, moves in slow steps that the operator confirms one by one.

    Args:
        already_confirmed: If true, skip the one confirmation. Slow steps are still confirmed.
    """
    joggers = prepare_joggers(rig, operator)
    for name, jogger in joggers.items():
        if refusal := jogger.interpreter.envelope.find_violation(jogger.interpreter.setpoint):
            print_status(f"{name} is outside its limits: {refusal.reason}.")
            jogger.walk(np.array(rig.calibrations[name].home), f"{name}'s home")
    if not rig.is_at_home():
        if not already_confirmed:
            first_jogger = next(iter(joggers.values()))
            first_jogger.require_confirmation("Rise and go home?")
        if obstacle := _home_by_units(rig):
            print_status(f"The way home is barred: {obstacle}.")
            for name, jogger in joggers.items():
                jogger.walk(np.array(rig.calibrations[name].home), f"{name}'s home")
    for name, jogger in joggers.items():
        if jogger.arm.state().gripper_closed and confirm(operator, f"Open {name}'s gripper?"):
            jogger.grip(closed=False)


def park(rig: RealRig, operator: Operator) -> None:
    """Move every arm to its park pose, and offer to switch off an arm that has no brakes.

    If the arms are inside their limits, they rise and go home first.
    """
    joggers = prepare_joggers(rig, operator)
    if not rig.find_limit_violation():
        go_home(rig, operator)
    for name, jogger in joggers.items():
        jogger.walk(np.array(rig.calibrations[name].park), f"{name}'s park pose")
        driver = jogger.arm.driver
        if driver.rest is None:  # the arm has brakes
            continue
        if np.abs(driver.joints() - driver.rest).max() > REST_TOLERANCE_RAD:
            raise ShowHarnessError(f"{name} is not at rest and would fall, so its motors stay on.")
        if confirm(operator, f"{name} is at rest. Switch its motors off?"):
            jogger.interpreter.hold()
            driver.power_off()


def _home_by_units(rig: RealRig) -> str | None:
    """Move home by ordinary units. Return why that was refused, or None on arrival."""
    step = StepSize(min(StepSize.metres, rig.spec.limits.max_step))
    while action := next_homing_action(rig, step):
        plan = rig.plan(action, step)
        if isinstance(plan, Refusal):
            return plan.reason
        if not rig.execute(plan, step):
            raise ShowHarnessError("The arm met something and is held. Clear the way.")
    return None if finish_homing(rig, step) else "the last part is outside the limits"
