"""Executes planned moves on any real arm, and measures how each one ends.

A move is a generator that yields True for as long as it lasts. Each call of `RealArm.moving`
advances it by one poll, so one thread can watch several arms and react to a stop at once.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Force, PlannedMotion, Vector
from showharness.interpreters.arms.clock import POLL_S, PolledClock
from showharness.interpreters.arms.contact import (
    FORCE_NOISE_N,
    ContactError,
    ForceLimit,
    is_off_path,
)
from showharness.interpreters.arms.contact_response import ContactResponse
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.flange import require_same_flange
from showharness.interpreters.arms.planning import ArmPlanner
from showharness.interpreters.limits import SafetyLimits
from showharness.types import ArmState

ARRIVED_M, ARRIVED_RAD = 0.0005, math.radians(0.2)
"""A tool this close to its target has arrived."""
FRICTION_ERROR_M, FRICTION_ERROR_RAD = 0.0015, math.radians(0.5)
"""Friction can keep the tool of a compliant arm this far from its target."""
FRICTION_WAIT_S = 0.04
"""An arm that is within the friction error has arrived after this long without progress."""
MIN_PROGRESS_RAD = math.radians(0.02)
"""The joints make progress when they come this much nearer to their target than before."""
STALL_TIMEOUT_S = 0.3
"""After this long without progress, an arm counts as stopped before its target."""
TIMEOUT_MARGIN_S = 15
"""A move is a fault if it takes this much longer than twice its planned time."""
TOUCH_SPEED_M_PER_S = 0.04
"""The top speed of a descent where contact is likely: near the table, or with a load."""
NEAR_TABLE_M = 0.05
"""A tool point below this height is near the table."""
GRIP_TIMEOUT_S = 3
"""How long to wait for fingers that are still moving after a stop."""


class RealArm(ArmPlanner):
    """A real arm, as the interpreter uses it: a planner that also executes its moves.

    It implements the `ArmInterface` protocol on top of any `Driver`.
    """

    def __init__(
        self, driver: Driver, settings: ArmSettings, limits: SafetyLimits, table_z: float = 0
    ):
        super().__init__(driver, settings, limits, table_z)
        require_same_flange(driver)
        self._contact = ContactResponse(self)
        self._feedback_error: str | None = None
        """Why the feedback failed. Even if it comes back, nothing moves until `recover`."""
        self._deadline = 0.0
        self._current_move: Iterator[bool] = iter(())

    def state(self) -> ArmState:
        """Return the measured state."""
        try:
            joints, width = self.driver.joints(), self.driver.width()
        except Fault as error:
            self._feedback_error = str(error)
            raise
        tool = self.pose_at(joints)
        return ArmState(tool.pose, tuple(joints.tolist()), width, tool.closed)

    def start(self, motion: PlannedMotion) -> None:
        """Start a planned move, and return at once. Then call `moving` until it returns False."""
        if self._feedback_error:
            raise Fault(self._feedback_error)
        self.driver.check()
        start_joints = self.driver.joints()
        seconds = self._move_seconds(motion)
        direction = self._travel_direction(motion, start_joints)
        limit = ForceLimit(self.limits.max_force, self.driver.force(), direction)
        self._deadline = time.monotonic() + 2 * seconds + TIMEOUT_MARGIN_S
        self._current_move = iter(())
        if motion.joints is not None:
            self._contact.may_be_pushing = True
            self.driver.move(motion.joints, seconds)
        gripper_moves = self.gripper.start(motion)
        if gripper_moves or motion.joints is not None:
            self._current_move = self._monitor_move(motion, start_joints, limit)

    def moving(self) -> bool:
        """Advance the current move by one poll, and return whether it is still under way.

        This can send commands to the arm, for example to move back after contact.

        Raises:
            ContactError: If the arm or its fingers have run into something.
            Fault: If the driver reports a fault, or the move takes far too long.
        """
        if not next(self._current_move, False):
            self.driver.check()
            return False
        if time.monotonic() > self._deadline:
            raise Fault("A move did not end in time. The arm is held: check what is blocking it.")
        return True

    def hold(self) -> None:
        """Stop the arm where it is, and keep the grip."""
        self._contact.hold()

    def recover(self) -> None:
        """Clear a fault without moving, and check that the arm is able to move again."""
        self.driver.recover()
        self.hold()
        self.driver.check()
        require_same_flange(self.driver)
        self._finish_interrupted_grip()
        self._feedback_error = None

    def close(self) -> None:
        """Leave the arm held, if it still responds. This does not disconnect the driver."""
        with suppress(Fault):
            self.hold()
            self._finish_interrupted_grip()

    def _finish_interrupted_grip(self) -> None:
        """Wait for fingers that kept moving after a stop, and verify what they did.

        They may have jammed, or wedged the arm against something.
        """
        if not self.gripper.has_unverified_command:
            return
        deadline = time.monotonic() + GRIP_TIMEOUT_S
        while self.driver.moving() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        self._contact.may_be_pushing = True
        self.hold()
        self.gripper.finish()

    def _move_seconds(self, motion: PlannedMotion) -> float:
        """Return the planned time of a move, or a longer one for a descent that may touch down."""
        if motion.poses is None:
            return motion.seconds
        start_z, end_z = motion.poses[[0, -1], 2, 3]
        descent_m = start_z - end_z
        if descent_m > ARRIVED_M and (end_z < NEAR_TABLE_M or self.state().holding):
            return max(motion.seconds, float(descent_m) / TOUCH_SPEED_M_PER_S)
        return motion.seconds

    def _travel_direction(self, motion: PlannedMotion, start_joints: Vector) -> Vector:
        """Return the unit vector along which the tool point moves, or zero if it stays in place."""
        travel = motion.target.position - self.pose_at(start_joints).position
        if motion.joints is not None and np.linalg.norm(travel) > ARRIVED_M:
            return travel / np.linalg.norm(travel)
        return np.zeros(3)

    def _monitor_move(
        self, motion: PlannedMotion, start_joints: Vector, limit: ForceLimit
    ) -> Iterator[bool]:
        """Watch for contact until the driver has finished the move and the arm has settled."""
        settling = self._wait_until_settled(motion.joints)
        while True:
            is_moving = self.driver.moving() or next(settling, False)
            force = self.driver.force()
            if limit.is_exceeded(force) or self._is_pushed_off_path(motion, force):
                self._contact.may_be_pushing = True
                # The caller holds every arm, and its next calls of `moving` run this response.
                self._current_move = self._respond_to_contact(motion, start_joints, limit)
                raise ContactError
            if not is_moving:
                break
            yield True
        if limit.suggests_contact(force):
            self._contact.may_be_pushing = True
        yield from self._contact.relax(force, limit)
        if not self._verify_move():
            raise ContactError

    def _respond_to_contact(
        self, motion: PlannedMotion, start_joints: Vector, limit: ForceLimit
    ) -> Iterator[bool]:
        if motion.joints is not None:
            yield from self._contact.retreat(start_joints, limit)
        else:
            yield from self._contact.give_way_to_gripper(limit)
        self._verify_move()

    def _is_pushed_off_path(self, motion: PlannedMotion, force: Force | None) -> bool:
        # Only a measured force can distinguish a push from the ordinary lag of a servo.
        if motion.poses is None or force is None or not force.measured:
            return False
        if force.newtons < FORCE_NOISE_N:
            return False
        return is_off_path(self.pose_at(self.driver.joints()).position, motion.poses[:, :3, 3])

    def _wait_until_settled(self, target_joints: Vector | None) -> Iterator[bool]:
        """Wait until the arm has arrived, or has stopped coming nearer to its target.

        The test is progress and not stillness, because fingers that slide on a table keep the
        joints moving.
        """
        if target_joints is None:
            return
        since_progress = PolledClock()
        smallest_error = math.inf
        while True:
            self.driver.check()
            joints = self.driver.joints()
            joint_error = math.dist(joints, target_joints)
            if joint_error < smallest_error - MIN_PROGRESS_RAD:
                smallest_error = joint_error
                since_progress.restart()
            stalled_s = since_progress.poll()
            metres, radians = self.pose_at(target_joints).distance_to(self.pose_at(joints))
            has_arrived = metres < ARRIVED_M and radians < ARRIVED_RAD
            may_be_friction = (
                stalled_s > FRICTION_WAIT_S
                and metres < FRICTION_ERROR_M
                and radians < FRICTION_ERROR_RAD
            )
            # Friction is accepted only if the force is known, because the force reveals contact.
            if has_arrived or (may_be_friction and self.driver.force() is not None):
                self._contact.may_be_pushing = False
                return
            if stalled_s > STALL_TIMEOUT_S:
                return
            yield True

    def _verify_move(self) -> bool:
        """Check the kinematics and the gripper. Return False if the fingers were blocked."""
        require_same_flange(self.driver)
        return self.gripper.finish()
