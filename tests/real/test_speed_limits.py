"""How fast a driver is told to go, in ordinary steps and in those outside the limits."""

import numpy as np
import pytest
from stand_ins.in_memory_rig import FRANKA_CHAIN, ScriptedOperator, open_in_memory_rig

from showharness import Decision, Unit
from showharness.deploy.session import Session
from showharness.interpreters.limits import SafetyLimits
from showharness.interpreters.setup.jog import prepare_joggers


@pytest.fixture
def rig(tmp_path, install):
    with open_in_memory_rig(tmp_path, install) as opened:
        yield opened


def last_speeds(rig):
    """Of the flange in metres a second, and of the fastest joint in degrees a second."""
    start, end, seconds = rig.arms["arm"].driver.moves[-1]
    travel = FRANKA_CHAIN.frames(end)[-1, :3, 3] - FRANKA_CHAIN.frames(start)[-1, :3, 3]
    return np.linalg.norm(travel) / seconds, np.degrees(np.abs(end - start).max()) / seconds


def test_slow_limits_cap_both_speeds_never_raise_one_and_keep_the_rest():
    fast = SafetyLimits(max_speed=0.25, max_joint_speed_degrees=90, max_step=0.01)
    assert fast.with_reduced_speed() == SafetyLimits(
        max_speed=0.05, max_joint_speed_degrees=20, max_step=0.01
    )
    crawling = SafetyLimits(max_speed=0.03, max_joint_speed_degrees=5)
    assert crawling.with_reduced_speed() == crawling


def test_a_jog_goes_at_5_cm_a_second_and_the_next_ordinary_step_at_10(rig):
    prepare_joggers(rig, ScriptedOperator("w"))["arm"].steer("Move.")
    assert last_speeds(rig)[0] == pytest.approx(0.05, rel=0.05)
    Session(rig).step(Decision((Unit.MV_FWD,)))
    assert last_speeds(rig)[0] == pytest.approx(0.1, rel=0.05)


def test_a_walk_turns_a_joint_at_20_degrees_a_second(rig):
    prepare_joggers(rig, ScriptedOperator())["arm"].walk(
        FRANKA_CHAIN.ready + np.radians([0, 0, 0, 0, 0, 0, 10]), "there"
    )
    assert last_speeds(rig)[1] == pytest.approx(20)
