"""`rig home` and `rig park`."""

import numpy as np

from showharness.asking import Operator, confirm
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Refusal
from showharness.interpreters.homing import last_stretch, next_action
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.jog import jogs_of
from showharness.progress import say

RESTING_RAD = np.radians(10)
"""An arm with no brakes loses its power only with every joint this close to its rest."""


def go_home(rig: RealRig, operator: Operator, agreed: bool = False) -> None:
    """Inside the limits, by units and at one word. From outside them, by confirmed steps."""
    jogs = jogs_of(rig, operator)
    for name, jog in jogs.items():
        if refusal := jog.interpreter.envelope.outside(jog.interpreter.setpoint):
            say(f"{name} is outside its limits: {refusal.reason}.")
            jog.walk(np.array(rig.measured[name].home), f"{name}'s home")
    if not rig.at_home():
        if not agreed:
            next(iter(jogs.values())).ask("Rise and go home?")
        if trouble := _by_units(rig):
            say(f"The way home is barred: {trouble}.")
            for name, jog in jogs.items():
                jog.walk(np.array(rig.measured[name].home), f"{name}'s home")
    for name, jog in jogs.items():
        if jog.arm.state().gripper_closed and confirm(operator, f"Open {name}'s gripper?"):
            jog.grip(closed=False)


def park(rig: RealRig, operator: Operator) -> None:
    """An arm that is inside its limits rises and goes home first."""
    jogs = jogs_of(rig, operator)
    if not rig.outside():
        go_home(rig, operator)
    for name, jog in jogs.items():
        jog.walk(np.array(rig.measured[name].park), f"{name}'s park pose")
        if (driver := jog.arm.driver).rest is None:
            continue
        if np.abs(driver.joints() - driver.rest).max() > RESTING_RAD:
            raise ShowHarnessError(f"{name} is not at rest and would fall, so its motors stay on.")
        if confirm(operator, f"{name} is at rest. Switch its motors off?"):
            jog.interpreter.hold()
            driver.power_off()


def _by_units(rig: RealRig) -> str | None:
    step = StepSize(min(StepSize.metres, rig.spec.limits.max_step))
    while action := next_action(rig, step):
        if isinstance(plan := rig.plan(action, step), Refusal):
            return plan.reason
        if not rig.execute(plan, step):
            raise ShowHarnessError("The arm met something and is held. Clear the way.")
    return None if last_stretch(rig, step) else "the last stretch is outside the limits"
