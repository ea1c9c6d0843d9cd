"""Jogging: slow steps, each of which the operator asks for or confirms.

This is the only way in which an arm moves while it is outside its limits.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from showharness.errors import Fault, ShowHarnessError
from showharness.interpreters.arms import PlannedMotion, Refusal, Vector
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.limits import PATH_SLACK_M, transform_points
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.calibration_rig import CalibrationRig
from showharness.operator_input import DECLINED_MESSAGE, Operator, confirm
from showharness.progress import print_status
from showharness.units import ROTATIONS, TRANSLATIONS, Unit

JOG_KEYS = dict(zip("wsadrfqetgxz", (*TRANSLATIONS, *ROTATIONS), strict=True))
"""The unit that each key stands for."""
STEP_SIZES = {"1": StepSize(0.002, 0.02), "2": StepSize(0.005, 0.09), "3": StepSize()}
"""The step size, in metres and radians, that each number key chooses."""
JOG_HELP = (
    "One press is one slow step. W S A D R F move, and Z X Q E T G turn. 1, 2 and 3 choose 2 mm, "
    "5 mm and 2 cm. Y unfolds the arm, and Space stops. A Franka can also be guided by hand."
)
MAX_WALK_STEP_RAD = math.radians(15)
"""The most that a joint turns in one step of `walk`."""
MAX_WALK_STEP_M = 0.08
"""The most that any part of the arm travels in one step of `walk`."""
JOINT_TOLERANCE_RAD = math.radians(0.5)
"""Two postures count as the same if no joint differs by more than this."""


@dataclass
class ArmJogger:
    """Moves one arm of a rig in slow steps, under the operator's control.

    The workspace does not apply. The arm still keeps away from its own base, from the other arm,
    and from the table once the table's height is known.
    """

    rig: RealRig | CalibrationRig
    interpreter: Interpreter
    arm: RealArm
    operator: Operator
    name: str
    """The arm's name in the rig file."""
    table_known: bool = True
    """Whether the height of the table has been measured."""

    def check_other_arm(self, motion: PlannedMotion) -> Refusal | None:
        """Return a refusal if the motion would bring this arm too near the other one."""
        return self.rig.check_apart({self.name: motion})

    def offer_recovery(self) -> bool:
        """Offer to clear a fault that the arm reports, and return whether there was one."""
        try:
            self.arm.driver.check()
        except Fault as fault:
            self.arm.driver.joints()  # raises `Fault` if the connection is lost: no recovery
            self.require_confirmation(f"{fault}\nRecover now? Nothing moves.")
            self.rig.recover()
            return True
        return False

    def require_confirmation(self, question: str) -> None:
        """Ask a yes-or-no question, and raise an error if the answer is no."""
        if not confirm(self.operator, question):
            raise ShowHarnessError(DECLINED_MESSAGE)

    def steer(self, request: str, size: StepSize = STEP_SIZES["3"]) -> Vector:
        """Let the operator move the arm by keys until Enter, and return its joint angles (rad)."""
        question = f"{request} Then press Enter."
        allowed_keys = "".join([*JOG_KEYS, *STEP_SIZES, "y\n"])
        while (key := self.operator.choose(question, allowed_keys)) != "\n":
            if key == "y":
                self.walk(self.arm.driver.chain.ready, "the ready posture")
            elif key in STEP_SIZES:
                size = STEP_SIZES[key]
            elif message := self._step(JOG_KEYS[key], size):
                print_status(message)
            question = "At x {:.3f}, y {:.3f}, z {:.3f}.".format(*self.arm.state().pose)
        self.interpreter.sync()
        return self.arm.driver.joints()

    def walk(self, joints: Vector, name: str) -> None:
        """Move in a straight line in joint space, and ask the operator before each step.

        Args:
            joints: The joint angles to reach, in radians.
            name: What to call that posture in the questions.
        """
        while np.abs(joints - (current := self.arm.driver.joints())).max() > JOINT_TOLERANCE_RAD:
            full_motion = self.arm.plan_joints(joints)
            assert full_motion.points is not None
            # The length of the longest path that any joint or fingertip takes, in metres.
            travel = np.linalg.norm(np.diff(full_motion.points, axis=0), axis=-1).sum(axis=0).max()
            largest_turn = np.abs(joints - current).max()
            steps = math.ceil(max(largest_turn / MAX_WALK_STEP_RAD, travel / MAX_WALK_STEP_M))
            with self.arm.reduced_speed():
                motion = self.arm.plan_joints(current + (joints - current) / steps)
            refusal = self._check_collisions(full_motion, full_motion)
            if not refusal:
                refusal = self._check_collisions(motion, full_motion)
            if refusal:
                print_status(JOG_HELP)
                self.steer(
                    f"The way to {name} is barred: {refusal.reason}. "
                    "Use the keys to move the arm away from the obstacle."
                )
                continue
            self.require_confirmation(
                f"{steps} step(s) to {name}. The hand will {self._describe(motion)}. Go?"
            )
            moved_rad = np.abs(self.arm.driver.joints() - current).max()
            if moved_rad > JOINT_TOLERANCE_RAD or self.check_other_arm(motion):
                continue  # an arm was moved by hand meanwhile, so plan the step again
            if not self.execute(motion, StepSize()):
                raise ShowHarnessError("The arm met something and is held. Clear the way.")
            if steps == 1:
                return

    def grip(self, closed: bool) -> bool:
        """Close or open the gripper, without moving the arm. Return False if it was blocked."""
        self.interpreter.sync()
        return self.execute(
            PlannedMotion(replace(self.interpreter.setpoint, closed=closed), uses_gripper=True),
            StepSize(),
        )

    def execute(self, motion: PlannedMotion, step: StepSize) -> bool:
        """Move this arm while any other stays where it is, and return whether all arrived."""
        for other in self.rig.interpreters:
            if other is not self.interpreter:
                other.sync()
        motions = [
            motion if interpreter is self.interpreter else PlannedMotion(interpreter.setpoint)
            for interpreter in self.rig.interpreters
        ]
        return self.rig.execute(motions, step)

    def _step(self, unit: Unit, size: StepSize) -> str | None:
        """Take the step of one key press, and return a message for the operator, if any."""
        if not self.interpreter.arrived(size):
            self.interpreter.sync()
        with self.arm.reduced_speed():
            target = self.interpreter.target(unit, size)
            plan = self.interpreter.refusal(unit, size) or self.arm.plan(target)
        if not isinstance(plan, Refusal):
            plan = self._check_collisions(plan) or plan
        if isinstance(plan, Refusal):
            return f"Refused: {plan.reason}."
        try:
            return None if self.execute(plan, size) else "The arm met something."
        except Fault:
            if not self.offer_recovery():
                raise
            return "Recovered."

    def _check_collisions(
        self, motion: PlannedMotion, walk: PlannedMotion | None = None
    ) -> Refusal | None:
        """Return a refusal if the motion comes too near the table, the base or the other arm.

        Each point of the arm must keep `table_clearance` above the table. The exception is a point
        that starts lower, or that is lower at the end of `walk`, the full motion that this one is a
        part of. Such a point may go down to the lower of those two heights.
        """
        assert motion.poses is not None
        heights = self._heights(motion)
        final_heights = self._heights(walk)[-1] if walk else math.inf
        clearance = self.arm.limits.table_clearance
        min_heights = np.minimum(heights[0], final_heights).clip(max=clearance)
        if self.table_known and (heights < min_heights - PATH_SLACK_M).any():
            return Refusal("the arm would touch the table")
        goal = walk.target.matrix if walk else None
        return self.arm.check_base_clearance(motion.poses, goal) or self.check_other_arm(motion)

    def _heights(self, motion: PlannedMotion) -> Vector:
        """Return the heights above the table, in metres, of shape (waypoints, points).

        The points are the joints, the fingertips and the corners of the hand's body.
        """
        assert motion.poses is not None
        assert motion.points is not None
        return np.hstack([motion.points, transform_points(motion.poses, self.arm.hand.corners)])[
            ..., 2
        ]

    def _describe(self, motion: PlannedMotion) -> str:
        start = self.arm.pose_at(self.arm.driver.joints())
        end = motion.target
        rise = end.position[2] - start.position[2]
        across = math.dist(start.position[:2], end.position[:2])
        return (
            f"go {100 * abs(rise):.0f} cm {'up' if rise > 0 else 'down'} and {100 * across:.0f} cm "
            f"across, and turn by {math.degrees(start.distance_to(end)[1]):.0f}°"
        )


def prepare_joggers(rig: RealRig | CalibrationRig, operator: Operator) -> dict[str, ArmJogger]:
    """Return a jogger for each arm by name, after offering to clear any fault of that arm."""
    arms = zip(rig.arms.items(), rig.interpreters, strict=True)
    joggers = {
        name: ArmJogger(rig, interpreter, arm, operator, name) for (name, arm), interpreter in arms
    }
    for jogger in joggers.values():
        jogger.offer_recovery()
    return joggers


@contextmanager
def offer_recovery_on_fault(rig: RealRig | CalibrationRig, operator: Operator) -> Iterator[None]:
    """If the block raises a `Fault`, offer to clear it, and then raise it again.

    A Franka's fault can be cleared only while the arm is connected, so that must happen before the
    program ends.
    """
    try:
        yield
    except Fault:
        with suppress(ShowHarnessError):
            prepare_joggers(rig, operator)
        raise
