"""Slow steps, each at a person's word: the only way that an arm moves outside its limits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from showharness.asking import Operator, confirm
from showharness.errors import Fault, ShowHarnessError
from showharness.interpreters.arms import Motion, Refusal, Vector
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.limits import PATH_SLACK_M, place
from showharness.interpreters.rig.real import RealRig
from showharness.progress import say
from showharness.units import SHIFTS, TURNS, Unit

if TYPE_CHECKING:
    from showharness.interpreters.setup.calibrate import Bench

KEYS = dict(zip("wsadrfqetgxz", (*SHIFTS, *TURNS), strict=True))
SIZES = {"1": StepSize(0.002, 0.02), "2": StepSize(0.005, 0.09), "3": StepSize()}
HELP = (
    "One press is one slow step. W S A D R F move, and Z X Q E T G turn. 1, 2 and 3 choose 2 mm, "
    "5 mm and 2 cm. Y unfolds the arm, and Space stops. A Franka can also be guided by hand."
)
STRIDE_RAD, STRIDE_M = math.radians(15), 0.08
"""The most that a joint turns, and that any part of the arm travels, in one step of a walk."""
THERE_RAD = math.radians(0.5)


@dataclass
class Jog:
    """Moves one of `arms`. It keeps off its base, the other arm, and a table that is known."""

    arms: "RealRig | Bench"
    interpreter: Interpreter
    arm: RealArm
    operator: Operator
    name: str
    table_known: bool = True

    def apart(self, motion: Motion) -> Refusal | None:
        return self.arms.check_apart({self.name: motion})

    def ready(self) -> bool:
        """Offer to clear a fault that the arm reports, and return whether there was one."""
        try:
            self.arm.driver.check()
        except Fault as fault:
            self.arm.driver.joints()  # a lost link raises here, and is not recovered from
            self.ask(f"{fault}\nRecover now? Nothing moves.")
            self.arms.recover()
            return True
        return False

    def ask(self, question: str) -> None:
        if not confirm(self.operator, question):
            raise ShowHarnessError("Stopped at your word. The arm is held.")

    def steer(self, request: str, size: StepSize = SIZES["3"]) -> Vector:
        """Let the person move the arm until they press Enter, and return its joints."""
        question = f"{request} Then press Enter."
        while (key := self.operator.choose(question, "".join([*KEYS, *SIZES, "y\n"]))) != "\n":
            if key == "y":
                self.walk(self.arm.driver.chain.ready, "the ready posture")
            elif key in SIZES:
                size = SIZES[key]
            elif trouble := self._step(KEYS[key], size):
                say(trouble)
            question = "At x {:.3f}, y {:.3f}, z {:.3f}.".format(*self.arm.state().pose)
        self.interpreter.sync()
        return self.arm.driver.joints()

    def walk(self, joints: Vector, name: str) -> None:
        """Go straight there in joint space, asking before each step."""
        while np.abs(joints - (now := self.arm.driver.joints())).max() > THERE_RAD:
            whole = self.arm.plan_joints(joints)
            assert whole.points is not None
            travel = np.linalg.norm(np.diff(whole.points, axis=0), axis=-1).sum(axis=0).max()
            steps = math.ceil(max(np.abs(joints - now).max() / STRIDE_RAD, travel / STRIDE_M))
            with self.arm.slowly():
                motion = self.arm.plan_joints(now + (joints - now) / steps)
            if refusal := self._barred(whole, whole) or self._barred(motion, whole):
                say(HELP)
                self.steer(f"The way to {name} is barred: {refusal.reason}. Move the arm clear.")
                continue
            self.ask(f"{steps} step(s) to {name}. The hand will {self._describe(motion)}. Go?")
            if np.abs(self.arm.driver.joints() - now).max() > THERE_RAD or self.apart(motion):
                continue  # an arm was moved by hand meanwhile, so that was another step
            if not self.execute(motion, StepSize()):
                raise ShowHarnessError("The arm met something and is held. Clear the way.")
            if steps == 1:
                return

    def grip(self, closed: bool) -> None:
        self.interpreter.sync()
        self.execute(
            Motion(replace(self.interpreter.setpoint, closed=closed), grips=True), StepSize()
        )

    def execute(self, motion: Motion, step: StepSize) -> bool:
        for other in self.arms.interpreters:
            if other is not self.interpreter:
                other.sync()
        own, interpreters = self.interpreter, self.arms.interpreters
        return self.arms.execute(
            [motion if i is own else Motion(i.setpoint) for i in interpreters], step
        )

    def _step(self, unit: Unit, size: StepSize) -> str | None:
        if not self.interpreter.arrived(size):
            self.interpreter.sync()
        with self.arm.slowly():
            target = self.interpreter.target(unit, size)
            plan = self.interpreter.refusal(unit, size) or self.arm.plan(target)
        if not isinstance(plan, Refusal):
            plan = self._barred(plan) or plan
        if isinstance(plan, Refusal):
            return f"Refused: {plan.reason}."
        try:
            return None if self.execute(plan, size) else "The arm met something."
        except Fault:
            if not self.ready():
                raise
            return "Recovered."

    def _barred(self, motion: Motion, walk: Motion | None = None) -> Refusal | None:
        """A point that starts too low, or ends a walk so, may be as low. No other point may."""
        assert motion.poses is not None
        heights, floor = self._heights(motion), self._heights(walk)[-1] if walk else math.inf
        allowed = np.minimum(heights[0], floor).clip(max=self.arm.limits.table_clearance)
        if self.table_known and (heights < allowed - PATH_SLACK_M).any():
            return Refusal("the arm would touch the table")
        goal = walk.target.matrix if walk else None
        return self.arm.check_base(motion.poses, goal) or self.apart(motion)

    def _heights(self, motion: Motion) -> Vector:
        """Of the joints, the fingertips and the corners of the hand's body, at each stage."""
        assert motion.poses is not None
        assert motion.points is not None
        return np.hstack([motion.points, place(motion.poses, self.arm.hand.corners)])[..., 2]

    def _describe(self, motion: Motion) -> str:
        start, end = self.arm.pose_at(self.arm.driver.joints()), motion.target
        rise = end.position[2] - start.position[2]
        across = math.dist(start.position[:2], end.position[:2])
        return (
            f"go {100 * abs(rise):.0f} cm {'up' if rise > 0 else 'down'} and {100 * across:.0f} cm "
            f"across, and turn by {math.degrees(start.gap(end)[1]):.0f}°"
        )


def jogs_of(rig: "RealRig | Bench", operator: Operator) -> dict[str, Jog]:
    """Each arm's, after an offer to clear a fault that it reports."""
    arms = zip(rig.arms.items(), rig.interpreters, strict=True)
    jogs = {name: Jog(rig, interpreter, arm, operator, name) for (name, arm), interpreter in arms}
    for jog in jogs.values():
        jog.ready()
    return jogs


@contextmanager
def offering_recovery(rig: "RealRig | Bench", operator: Operator) -> Iterator[None]:
    """Before a fault ends the program: a Franka's can be cleared only while it is connected."""
    try:
        yield
    except Fault:
        with suppress(ShowHarnessError):
            jogs_of(rig, operator)
        raise
