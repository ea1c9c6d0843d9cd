"""Each fault ends with the arm held, by the stand-in's own state, and the episode saved."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stand_ins.lab import until

from showharness import Decision, Fault, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy import policies
from showharness.deploy.policies.scripted import Replay
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig

LEFT = [Unit.GRASP, *[Unit.MV_LEFT] * 3]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs the real command. `midway` is called when the first move is 4 mm under way."""

    def start(lab, units=LEFT, midway=None, policy=None, flags=""):
        policy = policy or Replay([(unit,) for unit in units])
        monkeypatch.setattr(policies, "Random", lambda: policy)
        command = (
            f"run --task Try --policy random --yes {flags} --rig",
            lab.file,
            "--out",
            tmp_path / "data",
        )
        with ThreadPoolExecutor() as pool:
            if midway:
                lab.edit("max_speed = 0.25", "max_speed = 0.02")
                first = float(lab.board["qpos"][0])
                under_way = lambda: abs(lab.board["qpos"][0] - first) > 0.006  # noqa: E731
                pool.submit(lambda: (until(under_way), midway()))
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
    assert start.gap(lab.truth())[0] < 0.018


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
    message, results, _ = run(lab, policy=Hanging(), flags="--timeout 0.5")
    late.set()
    assert ("no decision within 0.5 s" in message, results) == (True, ["ok"])
    lab.assert_held(closed=True)
    assert start.gap(lab.truth())[0] < 0.001


def test_a_target_out_of_reach(lab, run):
    lab.edit("[limits]", "[limits]\nmax_joint_change_degrees = 60")
    message, results, end = run(lab, [Unit.GRASP, *[Unit.RT_YAW_CW] * 20])
    assert ("joints cannot reach" in message, results[-6:], end) == (
        True,
        ["ok", *["refused"] * 5],
        "refused",
    )
    lab.assert_held(closed=True)


def test_repeated_blocking(lab, run):
    lab.calibrate(table=-0.1)
    message, results, end = run(lab, [Unit.GRASP, Unit.MV_LEFT, Unit.MV_LEFT, *[Unit.MV_DOWN] * 15])
    assert ("met something" in message, results[-3:], end) == (True, ["blocked"] * 3, "blocked")
    lab.assert_held(closed=True)


def test_a_reflex_stops_a_policy_until_the_operator_recovers(fr3, run, cli, answers):
    message, results, _ = run(fr3, midway=set_flag(fr3, "reflex"))
    assert ("reflex" in message, "rig home" in message, results) == (
        True,
        True,
        ["ok", "interrupted"],
    )
    fr3.assert_held(closed=True)
    assert (fr3.board["reflex"], fr3.board["moves"]) == (True, 1)
    answers("yyy")
    assert cli("rig home --rig", fr3.file) == "Home.\n"
    assert fr3.truth().position == pytest.approx([0.5, 0, 0.13], abs=0.002)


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
