"""The conformance suite: checks that an arm and its driver move as the interpreter expects.

Each check starts and ends at the home pose, and needs 6 cm of free space around it. The check of
the limits also moves up, and then back, until a step is refused. A check that fails raises
`ShowHarnessError`. `rig conform` prints each check's name as its title. A *unit* is one discrete
action, such as `MV_UP`.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from showharness.errors import Fault, ShowHarnessError
from showharness.interpreters.arms import PlannedMotion, Refusal, Setpoint
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.arm_group import ArmGroup
from showharness.progress import print_status
from showharness.types import EMPTY_GRASP_M
from showharness.units import ROTATIONS, TRANSLATIONS, Unit

TOLERANCE_M = 0.002
"""The largest position error that passes, in metres."""
TOLERANCE_RAD = math.radians(1)
"""The largest rotation error that passes, in radians."""
STEP = StepSize()
"""Every check moves by the default step size."""
OUTWARD_UNITS = (Unit.MV_FWD, Unit.MV_LEFT, Unit.RT_YAW_CW, Unit.MV_UP, Unit.RT_ROLL_LEFT)
"""The first half of the drift check's loop of ten moves. The second half undoes them."""
STOP_DELAY_S = 0.15
"""How long after the start of a move the stop check sends its stop."""
STOP_WAIT_S = 0.5
"""How long the stop check then waits, before it verifies that the arm has stayed still."""
NEEDS_ROOM = "Choose a home pose with more room around it."


@dataclass(frozen=True)
class Conformance:
    """The conformance checks for one arm of a rig.

    Attributes:
        rig: An open rig, at its home pose.
        arm: The index of the arm to check.
        truth: Returns the tool's pose in the rig's frame, from a better source than the arm
            itself, such as a simulator. By default, the pose comes from the arm's own joints.
    """

    rig: Rig
    arm: int = 0
    truth: Callable[[], Setpoint] | None = None

    def the_geometry_is_right(self) -> None:
        """Check that the driver's kinematics put the tool where `truth` measures it.

        A real arm that reports its flange pose is also compared with the kinematics after every
        move.
        """
        arm = self.rig.interpreters[self.arm].arm
        if isinstance(arm, RealArm) and arm.driver.flange() is None and self.truth is None:
            print_status(
                "The driver reports no flange pose, so a wrong Denavit-Hartenberg table cannot be "
                "seen. Add `flange` to it, or measure a few steps with a ruler."
            )
        self._require_at(
            Setpoint.from_state(arm.state()), "compared with its Denavit-Hartenberg table"
        )

    def every_unit_lands(self) -> None:
        """Check that each translation and rotation arrives, or is refused if it is impossible."""
        for unit in (*TRANSLATIONS, *ROTATIONS):
            if not self.rig.interpreters[self.arm].is_impossible(unit):
                self._step_and_verify(unit)
                self._step_and_verify(unit.opposite)
            else:
                refusal = self._try_step(unit)
                _require(refusal is not None, f"{unit} is in impossible_units but was not refused.")

    def the_gripper_closes_and_opens(self) -> None:
        """Check that the empty gripper closes fully, and opens again."""
        arm = self.rig.interpreters[self.arm].arm
        self._step_and_verify(Unit.GRASP)
        is_closed = arm.state().gripper_width < EMPTY_GRASP_M
        _require(is_closed, "A grasp with nothing in the gripper left the fingers apart.")
        self._step_and_verify(Unit.RELEASE)
        is_open = arm.state().gripper_width > 5 * EMPTY_GRASP_M
        _require(is_open, "The gripper did not open.")

    def a_hundred_moves_do_not_drift(self) -> None:
        """Check that the tool is back at its start after ten loops of ten moves."""
        start = self._measure_tool()
        for _ in range(10):
            executed = []
            for wanted in OUTWARD_UNITS:
                unit = self._possible_unit(wanted)
                self._step_and_verify(unit)
                executed.append(unit)
            for unit in reversed(executed):
                self._step_and_verify(unit.opposite)
        self._require_at(start, "after 100 moves")

    def the_limits_hold(self) -> None:
        """Check that the tool stays within the limits when it steps up, and back, until refused."""
        envelope = self.rig.interpreters[self.arm].envelope
        for unit in (Unit.MV_UP, Unit.MV_BACK):
            steps = 0
            while not self._try_step(unit):
                steps += 1
                violation = envelope.find_violation(self._measure_tool(), TOLERANCE_M)
                _require(not violation, f"The hand left the limits during {unit}.")
            self._require_at(self.rig.setpoints[self.arm], f"after {unit} was refused")
            for _ in range(steps):
                self._step_and_verify(unit.opposite)

    def a_stop_holds_the_arm(self) -> None:
        """Check that the arm stays still after a stop during a move, and can then move again."""
        start = self.rig.setpoints
        interpreter = self.rig.interpreters[self.arm]
        self.rig.require_ready()
        # Stop a separate group, and not the rig. The rig would need a recovery afterwards, which
        # would also clear a stop that a person asked for in the meantime.
        separate_group = ArmGroup([interpreter])
        plan = self._plan(Unit.MV_UP)
        if isinstance(plan, Refusal):
            raise ShowHarnessError(f"A step was refused: {plan.reason}. {NEEDS_ROOM}")
        stop_timer = threading.Timer(STOP_DELAY_S, separate_group.stop)
        stop_timer.start()
        with suppress(Fault):  # raised for the stop, unless the arm has already arrived
            separate_group.execute([plan[self.arm]], STEP)
        stop_timer.join()
        time.sleep(STOP_WAIT_S)
        self._require_at(interpreter.setpoint, "after a stop")
        _require(self.rig.step_to(start, STEP), "The arm did not move again after a stop.")

    def _possible_unit(self, wanted: Unit) -> Unit:
        """Return `wanted` or, if the arm has too few joints for it, a rotation that it can make."""
        interpreter = self.rig.interpreters[self.arm]
        for unit in (wanted, *ROTATIONS):
            if not interpreter.refusal(unit, STEP):
                return unit
        return wanted

    def _plan(self, unit: Unit | None) -> list[PlannedMotion] | Refusal:
        """Plan a step in which this arm executes `unit`, and any other arm stays still."""
        arm_indices = range(len(self.rig.interpreters))
        action = tuple(unit if unit and arm == self.arm else Unit.STILL for arm in arm_indices)
        return self.rig.plan(action, STEP)

    def _try_step(self, unit: Unit | None) -> Refusal | None:
        """Execute a unit, or return why it was refused. A blocked step fails the check."""
        plan = self._plan(unit)
        if isinstance(plan, Refusal):
            return plan
        if unit is Unit.RELEASE:
            message = "The gripper did not open as far as `opening`."
        else:
            message = f"{unit} was blocked."
        _require(self.rig.execute(plan, STEP), message)
        return None

    def _step_and_verify(self, unit: Unit | None) -> None:
        """Execute a unit, and require that the tool ends at its target."""
        interpreter = self.rig.interpreters[self.arm]
        unit = unit or Unit.STILL
        if refusal := interpreter.refusal(unit, STEP):
            if any(interpreter.is_impossible(turn) for turn in ROTATIONS):
                fix = (
                    "Check the driver's impossible_units, and that each joint is 15° or more from "
                    "the ends of its range at home."
                )
            else:
                fix = "Name the turns that it cannot make in the driver's impossible_units."
            raise ShowHarnessError(f"{unit}: {refusal.reason}. {fix}")
        expected = interpreter.target(unit, STEP)
        if refusal := self._try_step(unit):
            raise ShowHarnessError(f"A step was refused: {refusal.reason}. {NEEDS_ROOM}")
        self._require_at(expected, f"after {unit}")

    def _measure_tool(self) -> Setpoint:
        arm = self.rig.interpreters[self.arm].arm
        return self.truth() if self.truth else Setpoint.from_state(arm.state())

    def _require_at(self, expected: Setpoint, context: str) -> None:
        metres, radians = expected.distance_to(self._measure_tool())
        _require(
            metres <= TOLERANCE_M and radians <= TOLERANCE_RAD,
            f"The tool is off by {1000 * metres:.1f} mm and {math.degrees(radians):.1f}° "
            f"{context}.",
        )


CHECKS = (
    Conformance.the_geometry_is_right,
    Conformance.every_unit_lands,
    Conformance.the_gripper_closes_and_opens,
    Conformance.a_stop_holds_the_arm,
    Conformance.the_limits_hold,
    Conformance.a_hundred_moves_do_not_drift,
)
"""Every check, in the order in which to run them. Each takes a `Conformance`."""


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ShowHarnessError(message)
