"""From a unit to one small, bounded move of any arm."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import require_range
from showharness.interpreters.arms import Arm, Motion, Refusal, Setpoint, Vector
from showharness.interpreters.limits import PATH_SLACK_M, Envelope
from showharness.units import STEP_M, STEP_RAD, Axis, Unit

BLOCKED_SHORTFALL = 0.3
"""A move that ends further than this share of a step from its setpoint was blocked."""
TRACKING = 0.002, 0.017
"""In metres and radians: however fine the step, an arm this close has arrived."""
LONGEST = 0.05, 0.53


@dataclass(frozen=True)
class StepSize:
    metres: float = STEP_M
    radians: float = STEP_RAD

    def __post_init__(self) -> None:
        require_range("The step size in metres", self.metres, 0.002, LONGEST[0])
        require_range("The turn in radians", self.radians, 0.01, LONGEST[1])

    def scaled(self, scale: float) -> "StepSize":
        return StepSize(scale * self.metres, scale * self.radians)


class Interpreter:
    """Adds units up on a commanded setpoint, so that tracking errors do not drift.

    `heading` is where the reference camera looks: radians about z, from the rig's x axis.
    """

    def __init__(
        self, arm: Arm, envelope: Envelope, heading: float, tracking: tuple[float, float] = TRACKING
    ) -> None:
        self.arm = arm
        self.envelope = envelope
        self._tracking = tracking
        self._camera = Rotation.from_euler("z", heading)
        self.sync()

    def sync(self) -> None:
        """Take the measured pose as the setpoint."""
        self.setpoint = Setpoint.of(self.arm.state())

    def direction(self, axis: Axis) -> Vector:
        """A (forward, left, up) direction in the rig's frame."""
        return np.asarray(self._camera.apply(axis))

    def target(self, unit: Unit, step: StepSize) -> Setpoint:
        now = self.setpoint
        if unit.shift:
            return replace(now, position=now.position + step.metres * self.direction(unit.shift))
        if unit.turn:
            turn = Rotation.from_rotvec(step.radians * self.direction(unit.turn))
            return replace(now, rotation=turn * now.rotation)
        if unit in (Unit.GRASP, Unit.RELEASE):
            return replace(now, closed=unit is Unit.GRASP)
        return now

    def impossible(self, unit: Unit) -> bool:
        """Whether the arm's driver says that it cannot make a unit."""
        return False

    def refusal(self, unit: Unit, step: StepSize) -> Refusal | None:
        """Why the arm has too few joints for a unit, whatever the limits."""
        return None

    def plan(self, unit: Unit, step: StepSize) -> Motion | Refusal:
        if refusal := self.refusal(unit, step):
            return refusal
        target = self.target(unit, step)
        if unit.shift or unit.turn:
            return self.plan_to(target)
        return Motion(target, grips=unit in (Unit.GRASP, Unit.RELEASE))

    def plan_to(self, target: Setpoint) -> Motion | Refusal:
        """For a target within a step of the setpoint: never anything further."""
        plan = self.envelope.check(self.setpoint, target.matrix[None]) or self.arm.plan(target)
        if isinstance(plan, Refusal) or plan.poses is None:
            return plan
        return self.envelope.check(self.setpoint, plan.poses[1:], PATH_SLACK_M) or plan

    def start(self, motion: Motion) -> None:
        self.arm.start(motion)
        self.setpoint = motion.target

    def arrived(self, step: StepSize) -> bool:
        shortfall = BLOCKED_SHORTFALL * np.array([step.metres, step.radians])
        allowed = np.maximum(shortfall, self._tracking)
        return bool((self.setpoint.gap(Setpoint.of(self.arm.state())) <= allowed).all())

    def finish(self, step: StepSize) -> bool:
        """After a move: if it was blocked, stop pushing, re-sync and return False."""
        if not (arrived := self.arrived(step)):
            self.hold()
        return arrived

    def keep_pushing(self) -> None:
        """After a move where contact is normal: keep the setpoint within tolerance of the arm.

        The arm still presses on what it met, and a unit in the other direction moves it at once.
        """
        measured, (metres, radians) = Setpoint.of(self.arm.state()), self._tracking
        position = self.setpoint.position.clip(
            measured.position - metres, measured.position + metres
        )
        source = self.setpoint if self.setpoint.gap(measured)[1] <= radians else measured
        self.setpoint = Setpoint(position, source.rotation, self.setpoint.closed)

    def hold(self) -> None:
        self.arm.hold()
        self.sync()
