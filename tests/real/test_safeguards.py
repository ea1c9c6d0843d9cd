"""Each safeguard of a real rig by itself, with no other to stop the arm first."""

import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from stand_ins.in_memory_rig import (
    FRANKA_CHAIN,
    InMemoryCamera,
    ScriptedOperator,
    open_in_memory_rig,
)
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import Decision, Fault, ShowHarnessError, Unit
from showharness.deploy.plugins import Plugin
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.arms import real
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.limits import SafetyLimits
from showharness.interpreters.setup.jog import prepare_joggers
from showharness.interpreters.setup.poses import park

UP = Decision((Unit.MV_UP,))


@pytest.fixture
def opened(tmp_path, install):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            open_in_memory_rig(tmp_path, install, **options)
        )


@pytest.fixture
def rig(opened):
    return opened()


@pytest.fixture
def driver(rig):
    return rig.arms["arm"].driver


def test_a_pose_that_is_not_a_number_is_outside_the_limits(rig):
    (interpreter,) = rig.interpreters
    here = interpreter.setpoint
    lost = replace(here, position=here.position + np.array([np.nan, 0, 0]))
    assert interpreter.envelope.find_violation(lost)
    assert interpreter.envelope.check(here, lost.matrix[None])


def test_an_arm_that_was_carried_out_of_its_workspace_takes_no_step_even_toward_it(rig, driver):
    session = Session(rig)
    driver.put(FRANKA_CHAIN.ready + np.radians([40, 0, 0, 0, 0, 0, 40]))
    move = session.step(Decision((Unit.MV_RIGHT,)))
    assert (move.result, "outside its limits" in move.reason, driver.moves) == ("refused", True, [])


def test_a_step_to_a_pose_as_undo_and_homing_take_keeps_two_arms_apart(opened):
    rig = opened(arms=("left", "right"))  # their fingers are 16 cm apart

    def closer(metres):
        ahead = np.array([metres, 0, 0])
        poses = [replace(now, position=now.position + ahead) for now in rig.setpoints]
        return rig.step_to(poses, StepSize())

    assert (closer(0.03), closer(0.01)) == (False, True)
    assert [len(arm.driver.moves) for arm in rig.arms.values()] == [1, 1]


def test_arms_whose_ways_cross_are_refused_though_they_start_and_end_apart():
    def upright(*places):
        return np.array([[(x, y, 0), (x, y, 0.3)] for x, y in places])

    passing = upright((0, -0.3), (0, 0), (0, 0.3))
    assert "0.050 m apart" in SafetyLimits().check_arm_distance(passing, upright((0.05, 0))).reason
    assert "0.050 m apart" in SafetyLimits().check_arm_distance(upright((0.05, 0)), passing).reason
    assert SafetyLimits().check_arm_distance(passing, upright((0.13, 0))) is None


def test_a_move_that_does_not_end_is_a_fault_and_the_arm_is_held(rig, driver, monkeypatch):
    polls, held = iter(range(20, -1, -1)), []
    driver.moving, driver.hold = lambda: next(polls) > 0, lambda: held.append(True)
    monkeypatch.setattr(real, "TIMEOUT_MARGIN_S", -60)
    with pytest.raises(Fault, match="did not end in time"):
        Session(rig).step(UP)
    assert held


@pytest.mark.parametrize(("table_z", "steps"), [(0.3, 9), (0.457, 1)])
def test_a_jog_stops_above_the_table(table_z, steps, opened):
    """The fingertips begin 48.7 cm up. The second table is higher than the arm's shoulder."""
    rig = opened(table_z=table_z)
    prepare_joggers(rig, ScriptedOperator("f" * 11))["arm"].steer("Move.")
    assert len(rig.arms["arm"].driver.moves) == steps


@pytest.mark.parametrize(("degrees", "powered"), [(9, False), (11, True)])
def test_an_arm_that_is_parked_away_from_its_rest_keeps_its_power(degrees, powered, rig, driver):
    driver.rest = FRANKA_CHAIN.ready + np.radians([0, degrees, 0, 0, 0, 0, 0])
    with ExitStack() as stack:
        if powered:
            stack.enter_context(pytest.raises(ShowHarnessError, match="would fall"))
        park(rig, ScriptedOperator())
    assert driver.powered == powered


def test_the_picture_after_a_step_was_taken_after_it(opened, monkeypatch):
    moves = []

    def late(camera, grab=InMemoryCamera.grab):
        """Its red counts the moves that had been made when it was taken, a while ago."""
        count = len(moves)
        time.sleep(0.03)
        return grab(camera) + np.array([count, 0, 0], np.uint8)

    monkeypatch.setattr(InMemoryCamera, "grab", late)
    session = Session(rig := opened(latency=0.4))
    rig.arms["arm"].driver.moves = moves
    session.step(UP)
    assert session.observe().images["scene"][0, 0, 0] == 1


def test_the_stop_key_ends_the_wait_for_a_policy(rig, driver):
    class Thinking:
        def decide(self, batch):
            rig.stop()
            released.wait()
            return [UP]

    released, session = threading.Event(), Session(rig)
    try:
        with pytest.raises(Fault, match="stop key"):
            rollout([session], load_policy(Thinking(), rig, timeout=10).driving([session]))
    finally:
        released.set()
    assert driver.moves == []


def test_a_plugins_decision_that_comes_late_moves_nothing(rig, driver):
    class Slow(Plugin):
        def before(self, seen):
            time.sleep(0.11)
            return UP

    loaded = replace(load_policy(ScriptedPolicy("STILL"), rig, timeout=0.1), plugins=(Slow(),))
    session = Session(rig)
    (outcome,) = rollout([session], loaded.driving([session]), max_steps=1)
    assert (outcome.end_reason, driver.moves) == ("halted", [])
