"""The way home, in ordinary units, so that it obeys the same limits."""

from collections.abc import Sequence
from dataclasses import replace

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.rig.base import Rig
from showharness.units import TURNS, Action, Unit

LEVEL = (Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT)


def toward(home: Setpoint, interpreter: Interpreter, step: StepSize) -> Unit:
    """Rise, turn upright, cross, descend, and then keep `STILL`. The grip stays as it is."""

    def gap(unit: Unit) -> float:
        return sum(home.gap(interpreter.target(unit, step)))

    for units in ((Unit.MV_UP,), TURNS, LEVEL, (Unit.MV_DOWN,)):
        if gap(best := min(units, key=gap)) < gap(Unit.STILL) - 1e-6:
            return best
    return Unit.STILL


def next_action(rig: Rig, step: StepSize, goals: Sequence[Setpoint] = ()) -> Action | None:
    """The next step of every arm, or None once all are within half a step of home, or of goals."""
    rig.catch_up(step)
    arms = zip(goals or rig.homes, rig.interpreters, strict=True)
    action = tuple(toward(home, interpreter, step) for home, interpreter in arms)
    return None if set(action) == {Unit.STILL} else action


def last_stretch(rig: Rig, step: StepSize) -> bool:
    """Go what is left after `next_action`, and return whether the arms are home."""
    pairs = zip(rig.homes, rig.setpoints, strict=True)
    return rig.step_to([replace(home, closed=now.closed) for home, now in pairs], step)
