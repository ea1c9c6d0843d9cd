"""Contact through the makers' SDKs, judged by MuJoCo's own forces."""

import numpy as np
import pytest
from stand_ins import contact_trials
from stand_ins.lab import franka_lab, piper_lab
from stand_ins.physics import EstimateFactors

from showharness import Unit
from showharness.interpreters.rig import read_rig
from showharness.interpreters.setup.check import RigChecker

pytestmark = pytest.mark.hardware

HOME_Z, FINGERTIP_M = 0.13, 0.009


@pytest.fixture(params=[piper_lab, franka_lab], ids=["piper", "fr3"])
def lab(request, tmp_path):
    with request.param(tmp_path, cameras=()) as lab:
        yield lab


@pytest.fixture
def rig(lab):
    with contact_trials.open_with_default_limits(lab) as rig:
        yield rig


def put_surface(lab, below):
    """Under one finger, this far below its tip."""
    lab.board["fixtures"][-1] = 0, 0.045, HOME_Z - FINGERTIP_M - below - 0.025, 1, 0, 0, 0
    lab.wait(50)


def press_down(lab, rig):
    return contact_trials.measure_contact(
        lab, rig, rig.interpreters[0].plan(Unit.MV_DOWN, contact_trials.STEP)
    )


@pytest.mark.parametrize("force_known", [True, False])
def test_a_step_aimed_5_mm_into_a_surface_does_not_go_on_pressing(force_known, lab, rig):
    put_surface(lab, below=0.015)
    if not force_known:
        rig.arms["arm"].driver.force = lambda: None
    touch = press_down(lab, rig)
    assert touch.peak > 10
    assert touch.remaining < 5
    lab.assert_held(closed=False)


def test_moves_into_obstacles_leave_no_force_and_keep_to_the_path(lab, rig):
    obstacles = contact_trials.ObstacleTrials(lab)
    touches = [obstacles.run_trial(rig, seed) for seed in (0, 2, 3)]
    assert "blocked" in [touch.result for touch in touches]
    assert max(touch.remaining for touch in touches) < 10
    assert max(touch.path_deviation for touch in touches) < 0.008


def test_setting_a_cube_down_is_a_blocked_step_that_keeps_the_grip(lab, rig):
    touch = contact_trials.set_cube_down(lab, rig, seed=2)
    assert (touch.result, touch.remaining < 5) == ("blocked", True)
    assert rig.interpreters[0].arm.state().holding
    lab.assert_held(closed=True)


def test_a_spring_can_be_pushed_up_to_the_limit_and_no_further(lab, rig):
    """It adds about 4 N a step, so no one step shows that the force is building up."""
    lab.board["spring"] = 200, 0, -1, 0, 0
    results = []
    while "blocked" not in results and len(results) < 8:
        results.append(contact_trials.execute_unit(lab, rig, Unit.MV_LEFT))
    assert (results[:2], results[-1]) == (["ok", "ok"], "blocked")
    assert lab.board["peak"] < 21


def test_a_franka_has_its_reflex_at_the_threshold_in_the_rig_file(fr3):
    fr3.edit("realtime = false", "realtime = false\ncollision_force = 8")
    findings = {f.name: f.detail for f in RigChecker(read_rig(fr3.file)).run()}
    assert "Raise collision_force to 40" in findings["arm: reflex"]
    with contact_trials.open_with_default_limits(fr3) as rig:
        put_surface(fr3, below=0.01)
        touch = press_down(fr3, rig)
    assert (touch.result, touch.remaining < 10) == ("reflex", True)


def test_a_franka_that_carries_a_kilogram_does_not_sink(fr3):
    with contact_trials.open_with_default_limits(fr3) as rig:
        fr3.board["spring"] = 1, 0, 0, -1, 10
        fr3.wait(500)
        rig.recover()
        height = fr3.truth().position[2]
        results = [
            contact_trials.execute_unit(fr3, rig, unit)
            for unit in (Unit.MV_LEFT, Unit.MV_RIGHT) * 2
        ]
        assert results == ["ok"] * 4
        assert fr3.truth().position[2] == pytest.approx(height, abs=0.002)


def test_a_franka_stops_pulling_on_something_that_it_grips_and_cannot_lift(fr3):
    with contact_trials.open_with_default_limits(fr3) as rig:
        contact_trials.set_cube_down(fr3, rig, seed=2)
        fr3.board["spring"] = 10_000, 0, 0, -1, -fr3.truth().position[2]
        touch = contact_trials.measure_contact(
            fr3, rig, rig.interpreters[0].plan(Unit.MV_UP, contact_trials.STEP)
        )
    assert (touch.result, touch.remaining < 10) == ("blocked", True)


def test_a_piper_that_connects_while_it_rests_on_something_learns_its_force_anew(piper):
    piper.board["spring"] = 8, 0, 0, 1, 1 + HOME_Z
    piper.wait(300)
    with contact_trials.open_with_default_limits(piper) as rig:
        piper.board["spring"] = 0
        piper.wait(100)
        results = [
            contact_trials.execute_unit(piper, rig, unit)
            for unit in (Unit.MV_LEFT, Unit.MV_RIGHT) * 3
        ]
        assert (results[-2:], rig.forces()[0].newtons < 5) == (["ok", "ok"], True)


def test_a_franka_near_a_singularity_does_not_pass_its_0_for_a_force(fr3):
    with contact_trials.open_with_default_limits(fr3) as rig:
        fr3.board["spring"] = 8000, 0, 0, 1, HOME_Z + 0.004
        fr3.wait(500)
        (force,) = rig.forces()
        assert (force.measured, force.vector[2]) == (True, pytest.approx(fr3.board["force"], abs=3))
        fr3.board["singular"] = True
        fr3.wait(20)
        assert rig.forces() == (None,)


@pytest.mark.parametrize("scale", [0.25, 4])
def test_a_pipers_force_is_right_whatever_its_firmware_means_by_an_ampere(scale, tmp_path):
    with (
        piper_lab(tmp_path, cameras=(), estimates=EstimateFactors(torque=scale)) as lab,
        contact_trials.open_with_default_limits(lab) as rig,
    ):
        for direction in np.eye(3):
            lab.board["spring"] = 12, *direction, 1 + direction[2] * HOME_Z
            lab.wait(300)
            (force,) = rig.forces()
            assert not force.measured
            assert force.vector == pytest.approx(12 * direction * (-1, -1, 1), abs=4)


def test_currents_that_do_not_fit_a_pipers_weight_are_not_believed(piper):
    piper.arm.current_scale = piper.arm.current_scale * (1, 4, 1, 1, 1, 1)
    piper.wait(100)
    findings = {f.name: f.detail for f in RigChecker(read_rig(piper.file)).run()}
    assert "max_force cannot stop the arm" in findings["arm: force"]


def test_a_pipers_collision_level_is_reported_and_set_only_where_the_rig_file_asks(piper):
    findings = {f.name: f.detail for f in RigChecker(read_rig(piper.file)).run()}
    assert "[0, 0, 0, 0, 0, 0]" in findings["arm: collision level"]
    with contact_trials.open_with_default_limits(piper) as rig:
        contact_trials.execute_unit(piper, rig, Unit.MV_LEFT)
    assert 0x47A not in piper.arm.heard
    piper.edit('"virtual"', '"virtual"\ncollision_level = 3')
    with contact_trials.RealRig(read_rig(piper.file), cameras=False) as rig:
        assert 0x47A not in piper.arm.heard
        contact_trials.execute_unit(piper, rig, Unit.MV_LEFT)
    assert list(piper.arm.levels) == [3] * 6
