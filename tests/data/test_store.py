import json
import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.data.info import describe_dataset
from showharness.data.journal import recover_episodes
from showharness.deploy.session import Session

LOAD = """
import json, sys, datasets
rows = datasets.load_dataset(sys.argv[1], split="train", cache_dir=sys.argv[2])
assert not any(name.startswith("showharness") for name in sys.modules)
print(json.dumps([len(rows), rows[0]["image_wrist"].size, rows[-1]["action"], rows.column_names]))
"""
CRASH = """
import os, sys, pathlib
from showharness import Decision, Unit
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig
session = Session(open_rig("sim-franka", "lift"), out=pathlib.Path(sys.argv[1]))
for _ in range(3):
    session.step(Decision((Unit.MV_UP,), "human"))
os._exit(9)
"""


@pytest.mark.slow
def test_load_dataset_opens_it_with_none_of_our_code(lift_data, franka, tmp_path):
    data = shutil.copytree(lift_data, tmp_path / "test données")
    Session(franka, out=data).step(Decision((Unit.MV_UP,)))  # a journal, which must not show
    output = subprocess.check_output([sys.executable, "-c", LOAD, data, tmp_path / "cache"])
    count, size, last, columns = json.loads(output)
    assert (count, size, last) == (describe_dataset(data).steps, [256, 256], ["DONE"])
    contract = "episode_id step timestamp task subtask image_scene action executed step_m step_rad"
    assert {*contract.split(), "result", "source"} <= set(columns)


def test_a_row_has_the_state_before_its_step_and_the_target_after(lift_data):
    steps = read_episodes(lift_data)[0].steps()
    for step, following in pairwise(steps):
        reached = following.observation.arm_states[0]
        assert reached.pose[:3] == pytest.approx(step.setpoint_poses[0][:3], abs=0.002)
        assert reached.gripper_closed == step.setpoint_closed[0]
    assert not np.array_equal(*(step.observation.images["scene"] for step in steps[-2:]))


def test_no_file_holds_a_local_path(lift_data):
    files = [path for path in lift_data.rglob("*") if path.is_file()]
    assert len(files) == 4
    assert not any(str(lift_data.parent).encode() in file.read_bytes() for file in files)


@pytest.mark.slow
@pytest.mark.parametrize(("torn", "kept"), [(0, 3), (100, 2)])
def test_a_crash_loses_no_whole_step(torn, kept, franka, tmp_path):
    subprocess.run([sys.executable, "-c", CRASH, tmp_path], check=False)
    (journal,) = tmp_path.glob(".journal/*.arrows")
    journal.write_bytes(journal.read_bytes()[: -torn or None])
    live = Session(franka, out=tmp_path)
    live.step(Decision((Unit.MV_UP,)))
    assert describe_dataset(tmp_path).unfinished == 1
    assert (recover_episodes(tmp_path), recover_episodes(tmp_path)) == (1, 0)
    live.finish("abandoned")
    crashed, finished = read_episodes(tmp_path)
    assert (len(crashed.steps()), crashed.header.outcome.end_reason) == (kept, "crashed")
    assert len(finished.steps()) == 1
    assert describe_dataset(tmp_path).unfinished == 0
    assert journal.with_suffix(".damaged").exists() == bool(torn)


def test_another_setup_is_not_mixed_in(handover_data, franka):
    with pytest.raises(ShowHarnessError, match=r"has 2 arms.*but the rig has 1 arm"):
        Session(franka, out=handover_data)


def test_a_folder_that_is_in_use_is_left_alone(franka, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ShowHarnessError, match="not a dataset"):
        Session(franka, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_damaged_episode_is_named(lift_data, tmp_path):
    data = shutil.copytree(lift_data, tmp_path / "data")
    file = read_episodes(data)[1].path
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(ShowHarnessError, match=file.name):
        describe_dataset(data)
