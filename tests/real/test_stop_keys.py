"""Real keys, sent to the real command, while franky-sim's arm is in mid-move."""

import os
import pty
import select
import subprocess
import sys

import pytest
from stand_ins.lab import wait_until

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.gumi.settings import RecordSettings


@pytest.fixture
def slow(fr3):
    fr3.edit("joint_speed_degrees = 90", "joint_speed_degrees = 2")
    return fr3


def under_way(lab, start):
    wait_until(lambda: lab.truth().distance_to(start)[0] > 0.002)


@pytest.mark.parametrize("where", ["terminal", "desktop", "ctrl-z"])
def test_the_stop_key_cuts_into_a_policys_move(where, slow, display, data, tmp_path):
    with RecordSettings("sim-franka", "lift", tmp_path / "taught").open() as arbiter:
        arbiter.press((Unit.MV_LEFT,))
    flags = f"run --task Lift --policy replay:{tmp_path}/taught/0 --rig {slow.file} --out {data}"
    (keyboard, terminal), start, shown = pty.openpty(), slow.truth(), b""
    environment = os.environ | ({"DISPLAY": display["DISPLAY"]} if where == "desktop" else {})
    command = [
        "setsid",
        "--ctty",
        "--wait",
        sys.executable,
        "-m",
        "showharness.cli",
        *flags.split(),
    ]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, env=environment) as process:

        def shows(text):
            nonlocal shown
            while text not in shown:
                assert select.select([keyboard], [], [], 60)[0], shown
                shown += os.read(keyboard, 1000)

        try:
            shows(b"Let the policy drive? [y/n]")
            assert not slow.board["moves"]
            os.write(keyboard, b"y")
            under_way(slow, start)
            if where == "desktop":
                subprocess.run(["xdotool", "key", "End"], env=display, check=True)
            else:
                os.write(keyboard, b" " if where == "terminal" else b"\x1a")
            shows(b"interrupted." if where == "ctrl-z" else b"Stopped by the stop key")
            assert process.wait(60) == (130 if where == "ctrl-z" else 1)
        finally:
            process.kill()
    slow.assert_held(closed=False)
    assert slow.truth().distance_to(start)[0] < 0.018
    assert [step.move.result for step in read_episodes(data)[0].steps()] == ["interrupted"]


def test_in_gumi_one_key_recovers_from_a_stop_or_a_reflex(slow, display, launch, data):
    flags = "record", "--rig", slow.file, "--task", "Lift", "--out", data, "--listen", "--port", "0"
    environment = display | {"PYTHONPATH": os.environ["PYTHONPATH"]}
    (window := launch(environment, *flags)).focus()
    for word in ("stop key", "reflex"):
        start = slow.truth()
        window.keys("a")
        under_way(slow, start)
        window.keys("End") if word == "stop key" else slow.board.__setitem__("reflex", True)
        window.until(lambda word=word: word in window.status["message"])
        slow.assert_held(closed=False)
        stopped, moves = slow.truth(), int(slow.board["moves"])
        window.keys("a")
        assert window.request("/step", {"action": "MV_UP"})[0] == 409
        assert slow.board["moves"] == moves
        window.keys("F5")
        window.until(lambda: window.status["message"].startswith("Ready"))
        slow.assert_held(closed=False)
        assert slow.truth().distance_to(stopped)[0] < 0.001
        assert stopped.distance_to(start)[0] < 0.018
    window.request("/step", {"action": "MV_UP"})
    assert slow.truth().position - stopped.position == pytest.approx([0, 0, 0.02], abs=0.002)
    window.quit()
    results = [step.move.result for step in read_episodes(data)[0].steps()]
    assert results == ["interrupted", "interrupted", "ok"]
