"""Any real arm: makes the moves that were planned, and tells by measurement how each ended."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Force, Motion, Vector
from showharness.interpreters.arms.clock import POLL_S, PolledClock
from showharness.interpreters.arms.contact import (
    NOTICEABLE_N,
    ContactError,
    ForceLimit,
    pushed_aside,
)
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.flange import require_same_flange
from showharness.interpreters.arms.planning import ArmPlanner
from showharness.interpreters.limits import Limits
from showharness.types import ArmState

ARRIVED = 0.0005, math.radians(0.2)
FRICTION, STUCK_S = (0.0015, math.radians(0.5)), 0.04
"""Friction can keep a compliant arm this far from its goal. Its force tells that from contact."""
NEARER_RAD, STALLED_S = math.radians(0.02), 0.3
"""An arm has stopped short once its joints come no nearer than this to their goal, for this long.
Stillness would not do: fingers that skid on a table keep the joints moving."""
OVERDUE_S = 15
"""Past twice its planned time, a move has this long to end."""
TOUCH_SPEED, NEAR_TABLE_M = 0.04, 0.05
"""A descent goes this slowly where contact is to be expected: near the table, or with a load."""
FIRST_RETREAT_M, RELIEF_S = 0.001, 0.1
"""After contact, each retreat is twice the last, and the force has this long to fall."""
GRIP_S = 3
MOST_HOLDS = 3
"""Each lets the arm give way a little. Under a lasting force, it must not go on doing so."""


class RealArm(ArmPlanner):
    def __init__(self, driver: Driver, settings: ArmSettings, limits: Limits, table_z: float = 0):
        super().__init__(driver, settings, limits, table_z)
        require_same_flange(driver)
        self._pushing = False
        """Whether its target may be away from where it is."""
        self._lost: str | None = None
        """Why the feedback failed. Though it may come back, nothing moves until `recover`."""
        self._deadline = 0.0
        self._progress: Iterator[bool] = iter(())
        """The move under way. It yields True for as long as that lasts."""

    def state(self) -> ArmState:
        try:
            joints, width = self.driver.joints(), self.driver.width()
        except Fault as error:
            self._lost = str(error)
            raise
        tool = self.pose_at(joints)
        return ArmState(tool.pose, tuple(joints.tolist()), width, tool.closed)

    def start(self, motion: Motion) -> None:
        if self._lost:
            raise Fault(self._lost)
        self.driver.check()
        joints, seconds = self.driver.joints(), self._seconds(motion)
        way = motion.target.position - self.pose_at(joints).position
        moves = motion.joints is not None and np.linalg.norm(way) > ARRIVED[0]
        direction = way / np.linalg.norm(way) if moves else np.zeros(3)
        limit = ForceLimit(self.limits.max_force, self.driver.force(), direction)
        self._deadline, self._progress = time.monotonic() + 2 * seconds + OVERDUE_S, iter(())
        if motion.joints is not None:
            self._pushing = True
            self.driver.move(motion.joints, seconds)
        if self.gripper.start(motion) or motion.joints is not None:
            self._progress = self._follow(motion, joints, limit)

    def moving(self) -> bool:
        if not next(self._progress, False):
            self.driver.check()
            return False
        if time.monotonic() > self._deadline:
            raise Fault("A move did not end in time. The arm is held: see what hinders it.")
        return True

    def hold(self) -> None:
        """An arm that has arrived holds already. Telling it to again would add up its sag."""
        if self._pushing:
            self.driver.hold()
            self._pushing = False

    def recover(self) -> None:
        self.driver.recover()
        self.hold()
        self.driver.check()
        require_same_flange(self.driver)
        self._finish_stopped_grip()
        self._lost = None

    def close(self) -> None:
        with suppress(Fault):
            self.hold()
            self._finish_stopped_grip()

    def _finish_stopped_grip(self) -> None:
        """The fingers go on after a stop. They may jam, or wedge the arm against something."""
        if not self.gripper.unjudged:
            return
        deadline = time.monotonic() + GRIP_S
        while self.driver.moving() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        self._pushing = True
        self.hold()
        self.gripper.finish()

    def _seconds(self, motion: Motion) -> float:
        if motion.poses is None:
            return motion.seconds
        start, end = motion.poses[[0, -1], 2, 3]
        if start - end > ARRIVED[0] and (end < NEAR_TABLE_M or self.state().holding):
            return max(motion.seconds, float(start - end) / TOUCH_SPEED)
        return motion.seconds

    def _follow(self, motion: Motion, start: Vector, limit: ForceLimit) -> Iterator[bool]:
        settling = self._settle(motion.joints)
        while True:
            busy = self.driver.moving() or next(settling, False)
            if limit.exceeded(force := self.driver.force()) or self._left_path(motion, force):
                moved = motion.joints is not None
                self._pushing = True
                self._progress = (
                    self._retreat(start, limit) if moved else self._yield_to_grip(limit)
                )
                raise ContactError
            if not busy:
                break
            yield True
        self._pushing |= limit.touches(force)
        yield from self._relax(force, limit)
        if not self._finish():
            raise ContactError

    def _left_path(self, motion: Motion, force: Force | None) -> bool:
        """Only a measured force tells a push from the ordinary lag of a servo."""
        if motion.poses is None or not (force and force.measured) or force.newtons < NOTICEABLE_N:
            return False
        return pushed_aside(self.pose_at(self.driver.joints()).position, motion.poses[:, :3, 3])

    def _relax(self, force: Force | None, limit: ForceLimit) -> Iterator[bool]:
        """After light contact, hold again for as long as that helps. A button stays pressed."""
        for _ in range(MOST_HOLDS):
            if not self._pushing:
                return
            self.hold()
            if force is not None and not limit.relieved(force):
                yield from self._wait(RELIEF_S)
                before, force = force.newtons, self.driver.force()
                fell = force is not None and force.newtons < 0.8 * before
                self._pushing = fell and not limit.relieved(force)
        self._pushing = False

    def _settle(self, goal: Vector | None) -> Iterator[bool]:
        """Until the arm has arrived, or comes no nearer."""
        since_progress, nearest = PolledClock(), math.inf
        while goal is not None:
            self.driver.check()
            joints = self.driver.joints()
            if (left := math.dist(joints, goal)) < nearest - NEARER_RAD:
                nearest = left
                since_progress.restart()
            seconds, gap = since_progress.poll(), self.pose_at(goal).gap(self.pose_at(joints))
            if np.less(gap, ARRIVED).all() or (
                seconds > STUCK_S and np.less(gap, FRICTION).all() and self.driver.force()
            ):
                self._pushing = False
                return
            if seconds > STALLED_S:
                return
            yield True

    def _retreat(self, start: Vector, limit: ForceLimit) -> Iterator[bool]:
        """Back along the way just travelled, until the force has fallen, and never past `start`.

        The first millimetre is taken in any case, as an estimated force can be too low.
        """
        yield from self._rest()
        stopped, share = self.driver.joints(), 0.0
        points = self.plan_joints(start).points
        assert points is not None
        length = max(FIRST_RETREAT_M, float(np.linalg.norm(points[-1] - points[0], axis=-1).max()))
        while share == 0 or not (share == 1 or limit.relieved(self.driver.force())):
            share = min(1, 2 * share or FIRST_RETREAT_M / length)
            joints, self._pushing = stopped + share * (start - stopped), True
            self.driver.move(joints, self.plan_joints(joints).seconds)
            yield from self._rest()
            self._pushing = False
        self._finish()

    def _yield_to_grip(self, limit: ForceLimit) -> Iterator[bool]:
        """The fingers finish. There is no way back, so the arm stays where they have pushed it."""
        for _ in range(MOST_HOLDS):
            while self.driver.moving() and not limit.exceeded(self.driver.force()):
                yield True
            if limit.relieved(self.driver.force()):
                break
            self.driver.hold()
            yield from self._wait(RELIEF_S)
        yield from self._rest()
        self._finish()

    def _rest(self) -> Iterator[bool]:
        while self.driver.moving():
            yield True
        yield from self._wait(RELIEF_S)

    def _wait(self, seconds: float) -> Iterator[bool]:
        """It also waits while the feedback is late, since the force is read next."""
        end = time.monotonic() + seconds
        while time.monotonic() < end or self.driver.feedback_is_late():
            yield True

    def _finish(self) -> bool:
        """Returns whether the fingers got where they were to go."""
        require_same_flange(self.driver)
        return self.gripper.finish()
