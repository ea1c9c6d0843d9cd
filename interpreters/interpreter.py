"""The interpreter: turns a unit, such as `MV_LEFT`, into one small, bounded move of any arm."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import require_range
from showharness.interpreters.arms import ArmInterface, PlannedMotion, Refusal, Setpoint, Vector
from showharness.interpreters.limits import PATH_SLACK_M, SafetyEnvelope
from showharness.units import DEFAULT_STEP_M, DEFAULT_STEP_RAD, GRIPPER_UNITS, Axis, Unit

BLOCKED_STEP_FRACTION = 0.3
"""A move that ends further than this fraction of a step from its setpoint was blocked."""
TRACKING_TOLERANCE = 0.002, 0.017
"""(metres, radians): an arm this close to its setpoint has arrived, however small the step."""
MAX_STEP_SIZE = 0.05, 0.53
"""(metres, radians): the largest step size that is allowed."""


@dataclass(frozen=True)
class StepSize:
    """How far one unit moves the tool: `metres` for a translation, `radians` for a rotation."""

    metres: float = DEFAULT_STEP_M
    radians: float = DEFAULT_STEP_RAD

    def __post_init__(self) -> None:
        max_metres, max_radians = MAX_STEP_SIZE
        require_range("The step size in metres", self.metres, 0.002, max_metres)
        require_range("The turn in radians", self.radians, 0.01, max_radians)

    def scaled(self, scale: float) -> "StepSize":
        """Return this step size multiplied by `scale`."""
        return StepSize(scale * self.metres, scale * self.radians)


class Interpreter:
    """Turns units into checked moves of one arm.

    A *unit* is one discrete action. Each unit is added to the *setpoint*, which is the pose that
    was last commanded, and not to the measured pose, so that tracking errors do not accumulate.

    Args:
        arm: The arm to move, real or simulated.
        envelope: Where the hand may be.
        heading: The direction in which the reference camera looks, which is that of `MV_FWD`. It
            is in radians about z, from the rig's x axis.
        tolerance: (metres, radians). An arm this close to its setpoint has arrived.
    """

    def __init__(
        self,
        arm: ArmInterface,
        envelope: SafetyEnvelope,
        heading: float,
        tolerance: tuple[float, float] = TRACKING_TOLERANCE,
    ) -> None:
        self.arm = arm
        self.envelope = envelope
        self._tolerance = tolerance
        self._camera_to_rig = Rotation.from_euler("z", heading)
        self.sync()

    def sync(self) -> None:
        """Set the setpoint to the measured pose."""
        self.setpoint = Setpoint.from_state(self.arm.state())

    def direction(self, axis: Axis) -> Vector:
        """Convert a (forward, left, up) direction from the camera's view to the rig's frame."""
        return np.asarray(self._camera_to_rig.apply(axis))

    def target(self, unit: Unit, step: StepSize) -> Setpoint:
        """Return the setpoint that a unit leads to, without checking any limit."""
        current = self.setpoint
        if unit.translation:
            position = current.position + step.metres * self.direction(unit.translation)
            return replace(current, position=position)
        if unit.rotation:
            turn = Rotation.from_rotvec(step.radians * self.direction(unit.rotation))
            return replace(current, rotation=turn * current.rotation)
        if unit in GRIPPER_UNITS:
            return replace(current, closed=unit is Unit.GRASP)
        return current

    def is_impossible(self, unit: Unit) -> bool:
        """Return whether the arm's driver declares that it cannot make a unit."""
        return False

    def refusal(self, unit: Unit, step: StepSize) -> Refusal | None:
        """Return a refusal if the arm has too few joints for a unit. No limit is checked."""
        return None

    def plan(self, unit: Unit, step: StepSize) -> PlannedMotion | Refusal:
        """Return the checked move for a unit, or why it is refused. Nothing moves yet."""
        if refusal := self.refusal(unit, step):
            return refusal
        target = self.target(unit, step)
        if unit.translation or unit.rotation:
            return self.plan_to(target)
        return PlannedMotion(target, uses_gripper=unit in GRIPPER_UNITS)

    def plan_to(self, target: Setpoint) -> PlannedMotion | Refusal:
        """Return the checked move to a target, or why it is refused.

        The target must be within one step of the setpoint. Never use this method for a longer move.
        """
        if refusal := self.envelope.check(self.setpoint, target.matrix[None]):
            return refusal
        plan = self.arm.plan(target)
        if isinstance(plan, Refusal) or plan.poses is None:
            return plan
        # A real arm also gives the poses along its path. The first pose is its current one.
        return self.envelope.check(self.setpoint, plan.poses[1:], PATH_SLACK_M) or plan

    def start(self, motion: PlannedMotion) -> None:
        """Start a planned move, take its target as the setpoint, and return at once."""
        self.arm.start(motion)
        self.setpoint = motion.target

    def arrived(self, step: StepSize) -> bool:
        """Return whether the arm is so near to its setpoint that it does not count as blocked."""
        shortfall = BLOCKED_STEP_FRACTION * np.array([step.metres, step.radians])
        allowed_error = np.maximum(shortfall, self._tolerance)
        error = self.setpoint.distance_to(Setpoint.from_state(self.arm.state()))
        return bool((error <= allowed_error).all())

    def finish(self, step: StepSize) -> bool:
        """After a move, return whether the arm arrived. If it was blocked, also hold it there."""
        has_arrived = self.arrived(step)
        if not has_arrived:
            self.hold()
        return has_arrived

    def keep_pushing(self) -> None:
        """End a move in which contact is normal, by clipping the setpoint to near the arm.

        The setpoint stays within the tracking tolerance of the measured pose. The arm therefore
        still presses on what it touches, and a unit in the opposite direction moves it at once.
        """
        measured = Setpoint.from_state(self.arm.state())
        tolerance_m, tolerance_rad = self._tolerance
        position = self.setpoint.position.clip(
            measured.position - tolerance_m, measured.position + tolerance_m
        )
        _, error_rad = self.setpoint.distance_to(measured)
        rotation = self.setpoint.rotation if error_rad <= tolerance_rad else measured.rotation
        self.setpoint = Setpoint(position, rotation, self.setpoint.closed)

    def hold(self) -> None:
        """Stop the arm where it is, and take that pose as the setpoint."""
        self.arm.hold()
        self.sync()
