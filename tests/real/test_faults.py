"""Each fault ends with the arm held, by the stand-in's own state, and the episode saved."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stand_ins.lab import wait_until

from showharness import Decision, Fault, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies import loader
from showharness.deploy.policies.scripted import ReplayPolicy
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig

LEFT = [Unit.GRASP, *[Unit.MV_LEFT] * 3]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs the real command. `midway` is called when the first move is 4 mm under way."""

    def start(lab, units=LEFT, midway=None, policy=None, flags="--yes"):
        policy = policy or ReplayPolicy([(unit,) for unit in units])
        monkeypatch.setattr(loader, "RandomPolicy", lambda _: policy)
        command = (
            f"run --task Try --policy random {flags} --rig",
            lab.file,
            "--out",
            tmp_path / "data",
        )
        with ThreadPoolExecutor() as pool:
            if midway:
                lab.edit("joint_speed_degrees = 90", "joint_speed_degrees = 2")
                first = float(lab.board["qpos"][0])
                under_way = lambda: abs(lab.board["qpos"][0] - first) > 0.006  # noqa: E731
                pool.submit(lambda: (wait_until(under_way), midway()))
            try:
                message = cli(*command)
            except SystemExit as stop:
                message = stop.code
        (episode,) = read_episodes(tmp_path / "data")
        return (
            message,
            [step.move.result for step in episode.steps()],
            episode.header.outcome.end_reason,
        )

    return start


def set_flag(lab, name):
    return lambda: lab.board.__setitem__(name, True)


def test_sigterm_in_mid_move(lab, run):
    start = lab.truth()
    ended = run(lab, midway=lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert ended == (130, ["ok", "interrupted"], "interrupted")
    lab.assert_held(closed=True)
    assert start.distance_to(lab.truth())[0] < 0.018


def test_a_frozen_camera(lab, run):
    message, results, end = run(lab, midway=set_flag(lab, "frozen"))
    assert ("scene is frozen" in message, results, end) == (True, ["ok", "ok"], "interrupted")
    lab.assert_held(closed=True)


def test_a_policy_that_times_out(lab, run):
    class Hanging:
        def decide(self, batch):
            if batch[0].past:
                late.wait()
            return [Decision((Unit.MV_LEFT if batch[0].past else Unit.GRASP,))]

    late, start = threading.Event(), lab.truth()
    message, results, _ = run(lab, policy=Hanging(), flags="--yes --timeout 0.5")
    late.set()
    assert ("no decision within 0.5 s" in message, results) == (True, ["ok"])
    lab.assert_held(closed=True)
    assert start.distance_to(lab.truth())[0] < 0.001


def test_a_target_out_of_reach(lab, run):
    lab.edit("[limits]", "[limits]\nmax_joint_change_degrees = 60")
    message, results, end = run(lab, [Unit.GRASP, *[Unit.RT_YAW_CW] * 20])
    assert "joints cannot reach" in message
    assert (results[-6:], end) == (["ok", *["refused"] * 5], "refused")
    lab.assert_held(closed=True)


def test_repeated_blocking(lab, run):
    lab.calibrate(table=-0.1)
    lab.edit("max_speed = 0.25", "max_speed = 0.06")  # faster, the impact is a Franka's reflex
    message, results, end = run(lab, [Unit.GRASP, Unit.MV_LEFT, Unit.MV_LEFT, *[Unit.MV_DOWN] * 15])
    assert "met something" in message
    assert (results[-3:], end) == (["blocked"] * 3, "blocked")
    lab.assert_held(closed=True)


@pytest.mark.parametrize("recover", "yn")
def test_a_reflex_stops_a_policy_and_run_offers_to_recover(recover, fr3, run, refusal, answers):
    answers(f"y{recover}")
    message, results, _ = run(fr3, midway=set_flag(fr3, "reflex"), flags="")
    assert ("reflex" in message, results) == (True, ["ok", "interrupted"])
    fr3.assert_held(closed=True)
    assert fr3.board["reflex"] == (recover == "n")
    assert abs(fr3.truth().position[1]) < 0.018
    if recover == "n":
        assert "clear it in Desk" in refusal("rig home --rig", fr3.file)


def test_a_franka_that_plans_another_path_is_held(fr3, run):
    fr3.board["leftover"], start = 0.9, fr3.truth()
    message, results, _ = run(fr3)
    assert ("left its planned path" in message, results) == (True, ["ok", "interrupted"])
    fr3.assert_held(closed=True)
    assert start.distance_to(fr3.truth())[0] < 0.018


def test_a_franka_that_goes_silent(fr3, run):
    message, results, _ = run(fr3, midway=set_flag(fr3, "silent"))
    assert ("state is unknown" in message, results) == (True, ["ok", "interrupted"])
    fr3.board["silent"] = False
    fr3.assert_held(closed=True)
    assert fr3.board["moves"] == 1


def test_a_franka_whose_connection_breaks(fr3, run):
    message, results, _ = run(fr3, midway=fr3.server.kill)
    assert ("state is unknown" in message, results) == (True, ["ok", "interrupted"])


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("silent", True, "state is unknown"),
        ("mute_joints", True, "no feedback"),
        ("status", 7, "collision"),
        ("gripper_errors", 2, "gripper has switched off"),
    ],
)
def test_a_piper_that_goes_wrong(field, value, words, piper, run):
    message, results, _ = run(piper, midway=lambda: setattr(piper.arm, field, value))
    assert (words in message, results) == (True, ["ok", "interrupted"])
    piper.assert_held(closed=True)
    assert 0x150 not in piper.arm.heard


def test_after_a_lost_link_nothing_resumes_unasked(piper):
    with open_rig(piper.file, "Try") as rig:
        session, piper.arm.silent = Session(rig), True
        with pytest.raises(Fault, match="state is unknown"):
            while True:
                session.step(Decision((Unit.STILL,)))
        piper.arm.silent = False
        time.sleep(0.2)
        with pytest.raises(Fault, match="state is unknown"):
            session.step(Decision((Unit.MV_LEFT,)))
    assert 0x155 not in piper.arm.heard


def test_an_arm_that_was_moved_by_hand_does_not_spring_back(piper):
    with open_rig(piper.file, "Try") as rig:
        with piper.pipers.lock:
            piper.arm.put(piper.arm.joints() + np.array([0.15, 0, 0, 0, 0, 0]))
        piper.wait(200)
        left_at = piper.truth().position
        assert rig.execute(rig.plan((Unit.MV_DOWN,), StepSize()), StepSize())
    assert piper.truth().position - left_at == pytest.approx([0, 0, -0.02], abs=0.001)


def test_the_stand_in_falls_when_it_is_reset(piper):
    """Without this, the tests above could not tell a held arm from a dropped one."""
    with open_rig(piper.file, "Try") as rig:
        rig.arms["arm"].driver._link._arm.ResetPiper()
        piper.wait(1000)
    assert piper.truth().position[2] < 0.08


def step(rig, unit):
    return rig.execute(rig.plan((unit,), StepSize(0.04)), StepSize(0.04))


def test_lost_commands_do_not_end_in_a_lunge(piper):
    with open_rig(piper.file, "Try") as rig:
        step(rig, Unit.MV_RIGHT)
        start, piper.arm.deaf = piper.arm.joints(), True
        driver, sent = rig.arms["arm"].driver, []
        command = driver._link.command
        driver._link.command = lambda joints: (sent.append(joints), command(joints))
        assert not step(rig, Unit.MV_LEFT)
    assert np.abs(np.array(sent) - start).max() < 0.06


def test_a_joint_far_past_its_range_is_never_pulled_in(piper):
    with piper.pipers.lock:
        piper.pipers.world.model.joint("arm/joint6").range[:] = -3, 3
        piper.pipers.world.model.actuator_ctrllimited[:] = False
        piper.arm.put(piper.arm.joints() + np.radians([0, 0, 0, 0, 0, 160]))
    with open_rig(piper.file, "Try") as rig, pytest.raises(Fault, match="joint 6 is 40° past"):
        step(rig, Unit.GRASP)
    assert 0x155 not in piper.arm.heard


def test_a_piper_that_is_being_taught_is_sent_nothing(piper):
    with open_rig(piper.file, "Try") as rig:
        step(rig, Unit.MV_UP)
        piper.wait(100)
        piper.arm.mode, piper.arm.heard = 2, []
        piper.wait(600)
        for attempt in (lambda: step(rig, Unit.MV_DOWN), rig.recover):
            with pytest.raises(Fault, match="teaching"):
                attempt()
    assert not piper.arm.heard


def test_rig_home_clears_a_refusal_that_an_earlier_run_left(piper, cli, answers):
    piper.arm.status = 4
    answers("y")
    assert (cli("rig home --rig", piper.file), piper.arm.status) == ("Home.\n", 0)


def test_a_half_open_gripper_still_grasps_and_one_that_stays_open_is_a_fault(piper):
    piper.arm.fingers = 0.025
    piper.wait(500)
    with open_rig(piper.file, "Try") as rig:
        step(rig, Unit.GRASP)
        assert piper.arm.width() < 0.002
        step(rig, Unit.RELEASE)
        piper.arm.deaf = True
        with pytest.raises(Fault, match="did not close"):
            step(rig, Unit.GRASP)
