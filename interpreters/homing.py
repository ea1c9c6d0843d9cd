"""The way home, in ordinary units, so that it obeys the same limits."""

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.units import TURNS, Unit

LEVEL = (Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT)


def toward(home: Setpoint, interpreter: Interpreter, step: StepSize) -> Unit:
    """Rise, turn upright, cross, descend, and then keep `STILL`. The grip stays as it is."""

    def gap(unit: Unit) -> float:
        return sum(home.gap(interpreter.target(unit, step)))

    for units in ((Unit.MV_UP,), TURNS, LEVEL, (Unit.MV_DOWN,)):
        if gap(best := min(units, key=gap)) < gap(Unit.STILL) - 1e-6:
            return best
    return Unit.STILL
