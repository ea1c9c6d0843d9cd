"""The way home, in ordinary units, so that it obeys the same limits."""

from collections.abc import Sequence
from dataclasses import replace

from showharness.interpreters.arms import Refusal, Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.rig.base import Rig
from showharness.units import TURNS, Action, Unit

LEVEL = (Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT)


def toward(home: Setpoint, interpreter: Interpreter, step: StepSize) -> Unit:
    """Rise, turn upright, cross, descend, and then keep `STILL`. The grip stays as it is.

    A turn that is refused waits until the hand has crossed, as a stretched arm cannot turn it far.
    """
    metres, radians = home.gap(interpreter.setpoint)

    def gain(unit: Unit) -> float:
        """A shift counts by distance alone, as it may turn the hand of an arm with five joints."""
        left = home.gap(interpreter.target(unit, step))
        return radians - left[1] if unit.turn else metres - left[0]

    def best(*units: Unit) -> Unit | None:
        gains = {unit: gain(unit) for unit in units if not interpreter.impossible(unit)}
        useful = [u for u in units if gains.get(u, 0) > 1e-6 and not interpreter.refusal(u, step)]
        return max(useful, key=gains.__getitem__, default=None)

    if rise := best(Unit.MV_UP):
        return rise
    if (turn := best(*TURNS)) and not isinstance(interpreter.plan(turn, step), Refusal):
        return turn
    return best(*LEVEL) or turn or best(Unit.MV_DOWN) or Unit.STILL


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
