import os
import subprocess
import sys

import datasets
import pytest

from showharness.data.episodes import read_episodes
from showharness.data.schema import Outcome
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train

KEYS = {
    "MV_FWD": "w",
    "MV_BACK": "s",
    "MV_LEFT": "a",
    "MV_RIGHT": "d",
    "MV_UP": "r",
    "MV_DOWN": "f",
    "GRASP": "space",
    "DONE": "Return",
}


def actions(episode):
    return [" ".join(step.action) for step in episode.steps(pictures=False)]


def test_real_keys_make_a_dataset_that_loads_and_trains(gumi, lift_data, qwen, tmp_path):
    script, data = actions(read_episodes(lift_data)[0]), tmp_path / "data"
    window = gumi("--rig", "sim-franka", "--task", "lift", "--out", data)
    window.type("Return", *[KEYS[unit] for unit in script])
    window.type("w", "w", "Delete")
    window.type("z", "x", "q", "e", "t", "g", "space", "space", "shift+Return")
    window.type("r")
    window.quit()

    saved, failed, cut_short = read_episodes(data)
    assert (actions(saved), saved.header.outcome) == (script, Outcome(True, "done"))
    assert saved.steps()[-1].observation.arm_states[0].holding
    turns = ["YAW_CCW", "YAW_CW", "ROLL_LEFT", "ROLL_RIGHT", "PITCH_FWD", "PITCH_BACK"]
    assert actions(failed) == [*(f"RT_{turn}" for turn in turns), "GRASP", "RELEASE"]
    assert failed.header.outcome == Outcome(False, "abandoned")
    assert (actions(cut_short), cut_short.header.outcome.success) == (["MV_UP"], False)

    rows = datasets.load_dataset(str(data), split="train", cache_dir=str(tmp_path / "cache"))
    assert (len(rows), set(rows["source"])) == (len(script) + 9, {"human"})
    settings = TrainSettings(data, tmp_path / "adapter", qwen, max_steps=2, picture_size=64)
    assert train(settings).training["training_episodes"] == 1


def test_each_of_two_arms_has_its_keys(gumi, tmp_path):
    window = gumi("--rig", "sim-piper-dual", "--task", "handover", "--out", tmp_path)
    for key in ("w", "j", "62", "Return"):  # 62 is the right Shift key's code
        window.type(key)
        window.xdotool("sleep", "0.3")
    window.quit()
    expected = ["MV_FWD STILL", "STILL MV_LEFT", "STILL GRASP", "DONE DONE"]
    assert actions(read_episodes(tmp_path)[0]) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_it_says_so(tmp_path):
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and not k.startswith("SDL")}
    command = [sys.executable, "-m", "showharness.cli", "record", "--rig=sim-franka", "--task=lift"]
    result = subprocess.run(
        [*command, "--out", tmp_path], env=bare, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert "no display" in result.stderr
