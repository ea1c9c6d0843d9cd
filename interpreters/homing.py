"""Moves arms to their home poses with ordinary units, so that the usual limits apply.

A *unit* is one discrete action, such as `MV_UP`. The *home pose* is where an episode starts.
"""

from collections.abc import Sequence
from dataclasses import replace

from showharness.interpreters.arms import Refusal, Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.rig.base import Rig
from showharness.units import ROTATIONS, Action, Unit

HORIZONTAL_UNITS = (Unit.MV_FWD, Unit.MV_BACK, Unit.MV_LEFT, Unit.MV_RIGHT)
MIN_PROGRESS = 1e-6
"""A unit is useful only if it brings the tool this much nearer, in metres or radians."""


def next_unit_toward(home: Setpoint, interpreter: Interpreter, step: StepSize) -> Unit:
    """Return the next unit on one arm's way to `home`, or `STILL` if none brings it nearer.

    The arm rises, turns to the home orientation, moves horizontally and then descends. The gripper
    stays as it is. A turn that is refused waits until after the horizontal moves, because an arm
    that is stretched out cannot turn its hand far.
    """
    metres, radians = home.distance_to(interpreter.setpoint)

    def progress(unit: Unit) -> float:
        # Judge a translation by distance alone, because it may also turn a five-joint arm's hand.
        metres_after, radians_after = home.distance_to(interpreter.target(unit, step))
        return radians - radians_after if unit.rotation else metres - metres_after

    def best_of(*units: Unit) -> Unit | None:
        gains = {unit: progress(unit) for unit in units if not interpreter.is_impossible(unit)}
        useful = [
            unit
            for unit, gain in gains.items()
            if gain > MIN_PROGRESS and not interpreter.refusal(unit, step)
        ]
        return max(useful, key=lambda unit: gains[unit], default=None)

    if rise := best_of(Unit.MV_UP):
        return rise
    turn = best_of(*ROTATIONS)
    if turn and not isinstance(interpreter.plan(turn, step), Refusal):
        return turn
    return best_of(*HORIZONTAL_UNITS) or turn or best_of(Unit.MV_DOWN) or Unit.STILL


def next_homing_action(rig: Rig, step: StepSize, goals: Sequence[Setpoint] = ()) -> Action | None:
    """Return the next unit for every arm, or None once all are within half a step of their goals.

    `goals` has one pose for each arm, in the rig's frame. The default is the rig's home poses.
    """
    rig.sync_moved_arms(step)
    arms = zip(goals or rig.homes, rig.interpreters, strict=True)
    action = tuple(next_unit_toward(goal, interpreter, step) for goal, interpreter in arms)
    return None if set(action) == {Unit.STILL} else action


def finish_homing(rig: Rig, step: StepSize) -> bool:
    """Move the remaining distance, which is under one step. Return whether the arms are home."""
    pairs = zip(rig.homes, rig.setpoints, strict=True)
    targets = [replace(home, closed=current.closed) for home, current in pairs]
    return rig.step_to(targets, step)
