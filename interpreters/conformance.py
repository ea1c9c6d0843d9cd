"""What every arm must do. Each check starts and ends at home, and needs 6 cm of room around it."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from showharness.errors import Fault, ShowHarnessError
from showharness.interpreters.arms import Motion, Refusal, Setpoint
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.arms import Arms
from showharness.progress import say
from showharness.types import EMPTY_GRASP_M
from showharness.units import SHIFTS, TURNS, Unit

TOLERANCE = 0.002, math.radians(1)
STEP = StepSize()
LOOP = (Unit.MV_FWD, Unit.MV_LEFT, Unit.RT_YAW_CW, Unit.MV_UP, Unit.RT_ROLL_LEFT)
"""With the way back, it makes a loop of ten moves. Another turn replaces an impossible one."""


@dataclass(frozen=True)
class Conformance:
    """For one arm of a rig. `truth` measures the tool, where something better than the arm can."""

    rig: Rig
    arm: int = 0
    truth: Callable[[], Setpoint] | None = None

    def the_geometry_is_right(self) -> None:
        """A real arm that reports its flange is compared with its table after every move, too."""
        arm = self.rig.interpreters[self.arm].arm
        if isinstance(arm, RealArm) and arm.driver.flange() is None and self.truth is None:
            say(
                "The driver reports no flange pose, so a wrong Denavit-Hartenberg table cannot be "
                "seen. Add `flange` to it, or measure a few steps with a ruler."
            )
        self._require_at(Setpoint.of(arm.state()), "from where its table puts it")

    def every_unit_lands(self) -> None:
        for unit in (*SHIFTS, *TURNS):
            if not self.rig.interpreters[self.arm].impossible(unit):
                self._land(unit)
                self._land(unit.opposite)
            else:
                _require(self._step(unit) is not None, f"the impossible {unit} was not refused")

    def the_gripper_closes_and_opens(self) -> None:
        state = self.rig.interpreters[self.arm].arm.state
        self._land(Unit.GRASP)
        _require(state().gripper_width < EMPTY_GRASP_M, "an empty grasp left the fingers apart")
        self._land(Unit.RELEASE)
        _require(state().gripper_width > 5 * EMPTY_GRASP_M, "the gripper did not open")

    def a_hundred_moves_do_not_drift(self) -> None:
        start, refusal = self._measure(), self.rig.interpreters[self.arm].refusal
        for _ in range(10):
            made = []
            for unit in LOOP:
                made.append(next((u for u in (unit, *TURNS) if not refusal(u, STEP)), unit))
                self._land(made[-1])
            for unit in reversed(made):
                self._land(unit.opposite)
        self._require_at(start, "after 100 moves")

    def the_limits_hold(self) -> None:
        envelope = self.rig.interpreters[self.arm].envelope
        for unit in (Unit.MV_UP, Unit.MV_BACK):
            steps = 0
            while not self._step(unit):
                steps += 1
                _require(not envelope.outside(self._measure(), TOLERANCE[0]), "it left the limits")
            self._require_at(self.rig.setpoints[self.arm], f"after {unit} was refused")
            for _ in range(steps):
                self._land(unit.opposite)

    def a_stop_holds_the_arm(self) -> None:
        """It stops a group of its own, so that recovering cannot clear a person's stop."""
        start, interpreter = self.rig.setpoints, self.rig.interpreters[self.arm]
        self.rig.require_ready()
        alone = Arms([interpreter])
        if isinstance(plan := self._plan(Unit.MV_UP), Refusal):
            raise ShowHarnessError(f"{plan.reason}: home needs more room")
        (stopper := threading.Timer(0.15, alone.stop)).start()
        with suppress(Fault):  # a simulated arm has arrived by then
            alone.execute([plan[self.arm]], STEP)
        stopper.join()
        time.sleep(0.5)
        self._require_at(interpreter.setpoint, "after a stop")
        _require(self.rig.step_to(start, STEP), "it did not move again after a stop")

    def _plan(self, unit: Unit | None) -> list[Motion] | Refusal:
        arms = range(len(self.rig.interpreters))
        action = tuple(unit if unit and arm == self.arm else Unit.STILL for arm in arms)
        return self.rig.plan(action, STEP)

    def _step(self, unit: Unit | None) -> Refusal | None:
        if isinstance(plan := self._plan(unit), Refusal):
            return plan
        short = "the gripper did not open as far as `opening`" if unit is Unit.RELEASE else ""
        _require(self.rig.execute(plan, STEP), short or f"{unit} was blocked")
        return None

    def _land(self, unit: Unit | None) -> None:
        interpreter, unit = self.rig.interpreters[self.arm], unit or Unit.STILL
        if refusal := interpreter.refusal(unit, STEP):
            mend = "Name the turns that it cannot make in the driver's impossible_units."
            if any(map(interpreter.impossible, TURNS)):
                mend = "Check the driver's impossible_units, and that home leaves each joint 15°."
            raise ShowHarnessError(f"{unit}: {refusal.reason}. {mend}")
        expected = interpreter.target(unit, STEP)
        if refusal := self._step(unit):
            raise ShowHarnessError(f"{refusal.reason}: home needs more room")
        self._require_at(expected, f"after {unit}")

    def _measure(self) -> Setpoint:
        own = self.rig.interpreters[self.arm].arm
        return self.truth() if self.truth else Setpoint.of(own.state())

    def _require_at(self, expected: Setpoint, when: str) -> None:
        metres, radians = expected.gap(self._measure())
        close = metres <= TOLERANCE[0] and radians <= TOLERANCE[1]
        _require(close, f"it is {1000 * metres:.1f} mm and {math.degrees(radians):.1f}° off {when}")


CHECKS = (
    Conformance.the_geometry_is_right,
    Conformance.every_unit_lands,
    Conformance.the_gripper_closes_and_opens,
    Conformance.a_stop_holds_the_arm,
    Conformance.the_limits_hold,
    Conformance.a_hundred_moves_do_not_drift,
)


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ShowHarnessError(otherwise)
