"""What an arm does about a force, on arms in memory that creep toward their targets."""

from contextlib import ExitStack

import numpy as np
import pytest
from stand_ins.in_memory_rig import FRANKA_CHAIN, execute_step, open_in_memory_rig

from showharness import Unit
from showharness.interpreters.arms import Force, contact_response

START = FRANKA_CHAIN.frames(FRANKA_CHAIN.ready)[-1, :3, 3]


class Creeping:
    """Takes over a driver. `law` gives the force from how far the flange is from its start."""

    def __init__(self, driver, law):
        self.driver, self.law, self.target = driver, law, driver.joints()
        self.targets, self.holds = [], 0
        driver.move, driver.moving, driver.hold = self.move, self.moving, self.hold
        driver.force = lambda: Force(np.array(self.law(self.offset), float), measured=True)

    @property
    def offset(self):
        return FRANKA_CHAIN.frames(self.driver.joints())[-1, :3, 3] - START

    def move(self, joints, seconds):
        self.target = joints
        self.targets.append(FRANKA_CHAIN.frames(joints)[-1, :3, 3] - START)

    def moving(self):
        left = self.target - self.driver.joints()
        self.driver.put(self.target - left * max(0, 1 - 0.002 / max(np.abs(left).max(), 1e-9)))
        return bool(left.any())

    def hold(self):
        self.target, self.holds = self.driver.joints(), self.holds + 1


@pytest.fixture
def opened(tmp_path, install, monkeypatch):
    monkeypatch.setattr(contact_response, "FORCE_SETTLE_S", 0)

    def open_rig(*laws):
        names = ("arm",) if len(laws) == 1 else ("left", "right")
        rig = stack.enter_context(open_in_memory_rig(tmp_path, install, names))
        return rig, *map(Creeping, (arm.driver for arm in rig.arms.values()), laws)

    with ExitStack() as stack:
        yield open_rig


def floor(offset):
    """Springy, 10 mm down, so that holding still takes none of the force away."""
    return 0, 0, 3000 * max(0, -0.01 - offset[2])


def test_an_arm_that_still_presses_when_held_goes_back_only_as_far_as_it_must(opened):
    rig, arm = opened(floor)
    assert not execute_step(rig, Unit.MV_DOWN)
    assert -0.0125 < arm.offset[2] < -0.008
    assert np.abs(np.array(arm.targets)[:, :2]).max() < 0.0005
    assert rig.setpoints[0].distance_to(rig.arms["arm"].pose_at(arm.driver.joints()))[0] < 1e-9


def test_a_force_that_never_goes_away_takes_the_arm_back_to_its_start_and_no_further(opened):
    rig, arm = opened(lambda offset: (0, 0, 30 * bool(arm.targets)))
    assert not execute_step(rig, Unit.MV_DOWN)
    assert max(target[2] for target in arm.targets) == pytest.approx(0, abs=1e-9)


def test_a_load_over_the_limit_can_be_carried_and_lowered_but_not_lifted(opened):
    rig, _ = opened(lambda offset: (0, 0, -20))
    results = [execute_step(rig, unit) for unit in (Unit.MV_LEFT, Unit.MV_DOWN, Unit.MV_UP)]
    assert results == [True, True, False]


def test_an_arm_with_a_load_over_the_limit_still_notices_a_wall(opened):
    rig, arm = opened(lambda offset: (0, -3000 * max(0, offset[1] - 0.005), -20))
    assert not execute_step(rig, Unit.MV_LEFT)
    assert arm.offset[1] < 0.01


def test_an_arm_that_is_pushed_off_its_path_stops_under_the_limit(opened):
    rig, arm = opened(lambda _: (0, 8 * bool(arm.targets), 0))
    aside, move = np.eye(7)[0] * 0.012, arm.move  # 5 mm, which would still count as arrived
    arm.driver.move = lambda joints, seconds: move(joints + aside * (not arm.targets), seconds)
    assert not execute_step(rig, Unit.MV_DOWN)
    assert abs(arm.offset[1]) < 0.004


def test_contact_of_one_arm_stops_both(opened):
    rig, _, other = opened(lambda offset: (0, 0, 30 * (offset[2] < -0.004)), lambda _: (0, 0, 0))
    assert not execute_step(rig, Unit.MV_DOWN, Unit.MV_DOWN)
    assert other.offset[2] > -0.01


def test_a_grip_that_wedges_the_arm_is_blocked_and_the_arm_gives_way(opened):
    rig, arm = opened(lambda _: (0, 0, 30 * (arm.driver.width() == 0 and arm.holds < 2)))
    assert not execute_step(rig, Unit.GRASP)
    assert (arm.driver.force().newtons, arm.driver.width(), arm.targets) == (0, 0, [])


def test_a_descent_near_the_table_or_with_a_load_is_slow(tmp_path, install):
    with open_in_memory_rig(tmp_path, install, table_z=0.41) as rig:  # the tool point is 8.7 cm up
        driver = rig.arms["arm"].driver
        for unit in (Unit.MV_DOWN, Unit.MV_DOWN, Unit.MV_UP, Unit.MV_UP, Unit.GRASP):
            execute_step(rig, unit)
        driver.width = lambda: 0.03
        execute_step(rig, Unit.MV_DOWN)
    assert [seconds > 0.45 for *_, seconds in driver.moves] == [False, True, False, False, True]


def test_a_force_is_not_judged_while_the_feedback_is_late(opened):
    """The force of the contact would seem to last, and the arm would go back all the way."""
    rig, arm = opened(floor)
    driver, late_forces = rig.arms["arm"].driver, []
    force = driver.force

    def hold():
        arm.hold()
        late_forces[:] = [force()] * 50 * (arm.holds == 1)

    driver.hold = hold
    driver.force = lambda: late_forces[0] if late_forces else force()
    driver.feedback_is_late = lambda: bool(late_forces and late_forces.pop())
    assert not execute_step(rig, Unit.MV_DOWN)
    assert -0.0125 < arm.offset[2] < -0.008
