"""What a real arm does after contact, so that it does not keep pressing on what it touched.

Each response is a generator that yields True for as long as it lasts. `RealArm.moving` advances it
by one poll at a time, so nothing here blocks, and a stop can interrupt it.

To *hold* an arm means to make its measured position its target, so that it stops pushing.
"""

import time
from collections.abc import Iterator

import numpy as np

from showharness.interpreters.arms import Force, Vector
from showharness.interpreters.arms.contact import ForceLimit
from showharness.interpreters.arms.planning import ArmPlanner

FIRST_RETREAT_M = 0.001
"""How far the arm first backs off after contact. Each further try doubles the distance."""
FORCE_SETTLE_S = 0.1
"""How long the force gets to fall after a hold or a retreat, before it is read again."""
MAX_HOLDS = 3
"""The most holds in one response.

Each hold lets the force move the arm a little. Without this limit, a constant force could push the
arm further and further.
"""
FORCE_FELL_RATIO = 0.8
"""A hold has helped if the force falls below this fraction of what it was."""


class ContactResponse:
    """Holds one arm, or backs it off, until the force on its tool has fallen."""

    def __init__(self, arm: ArmPlanner) -> None:
        self._arm = arm
        self.may_be_pushing = False
        """Whether the arm's commanded target may differ from where the arm is."""

    def hold(self) -> None:
        """Make the arm's measured position its target, if it may be pushing.

        An arm that has arrived is left alone. Gravity keeps it a little below each target, so each
        further hold would lower it again.
        """
        if self.may_be_pushing:
            self._arm.driver.hold()
            self.may_be_pushing = False

    def relax(self, force: Force | None, limit: ForceLimit) -> Iterator[bool]:
        """After a move that ended under the force limit, hold for as long as that lowers the force.

        The arm does not back off, so a button that it pressed stays pressed.
        """
        for _ in range(MAX_HOLDS):
            if not self.may_be_pushing:
                return
            self.hold()
            if force is not None and not limit.is_relieved(force):
                yield from self._wait_for_force()
                previous_newtons = force.newtons
                force = self._arm.driver.force()
                fell = force is not None and force.newtons < FORCE_FELL_RATIO * previous_newtons
                self.may_be_pushing = fell and not limit.is_relieved(force)
        self.may_be_pushing = False

    def retreat(self, start_joints: Vector, limit: ForceLimit) -> Iterator[bool]:
        """Move back along the path until the force has fallen, but never past `start_joints`.

        The arm always backs off the first millimetre, because an estimated force can be too low.
        """
        driver = self._arm.driver
        yield from self._wait_until_still()
        contact_joints = driver.joints()
        points = self._arm.plan_joints(start_joints).points
        assert points is not None
        longest_travel_m = float(np.linalg.norm(points[-1] - points[0], axis=-1).max())
        fraction = FIRST_RETREAT_M / max(FIRST_RETREAT_M, longest_travel_m)  # of the way back
        while True:
            joints = contact_joints + fraction * (start_joints - contact_joints)
            self.may_be_pushing = True
            driver.move(joints, self._arm.plan_joints(joints).seconds)
            yield from self._wait_until_still()
            self.may_be_pushing = False
            if fraction == 1 or limit.is_relieved(driver.force()):
                return
            fraction = min(1, 2 * fraction)

    def give_way_to_gripper(self, limit: ForceLimit) -> Iterator[bool]:
        """Let the fingers finish a move that presses on something, and let them push the arm aside.

        The arm itself was not moving, so there is no path to go back along.
        """
        driver = self._arm.driver
        for _ in range(MAX_HOLDS):
            while driver.moving() and not limit.is_exceeded(driver.force()):
                yield True
            if limit.is_relieved(driver.force()):
                break
            driver.hold()
            yield from self._wait_for_force()
        yield from self._wait_until_still()

    def _wait_until_still(self) -> Iterator[bool]:
        while self._arm.driver.moving():
            yield True
        yield from self._wait_for_force()

    def _wait_for_force(self) -> Iterator[bool]:
        """Wait until the force has had time to fall, and the feedback is recent enough to read."""
        deadline = time.monotonic() + FORCE_SETTLE_S
        while time.monotonic() < deadline or self._arm.driver.feedback_is_late():
            yield True
