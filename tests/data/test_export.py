import json
import shutil

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest

from showharness.data import editing
from showharness.data.episodes import read_episodes

TASK = "拿起 {task} <image>"


@pytest.fixture(params=["lift_data", "handover_data"])
def data(request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(request.param), tmp_path / "data")
    first, second, *_ = read_episodes(folder)
    editing.exclude_step(editing.relabel(first, TASK), 2)
    editing.mark_outcome(second, success=False)
    return folder


def learnt(folder):
    return [s for e in read_episodes(folder) for s in e.steps() if not e.skip_reason(s)]


@pytest.mark.slow
def test_alpaca_makes_the_round_trip(cli, data, tmp_path):
    out, back = tmp_path / "alpaca", tmp_path / "back"
    cli("data export --format alpaca", data, "--out", out)
    records = json.loads((out / "rollouts.json").read_text(encoding="utf-8"))
    assert [r["output"] for r in records] == [" ".join(step.action) for step in learnt(data)]
    assert all(r["instruction"].count("<image>") == len(r["images"]) for r in records)
    assert TASK in records[0]["instruction"].replace("\u2060", "")
    assert_comes_back(cli, data, out, back)


@pytest.mark.slow
def test_lerobot_makes_the_round_trip(cli, data, tmp_path):
    cli("data export --format lerobot", data, "--out", out := tmp_path / "lerobot")
    assert_comes_back(cli, data, out, tmp_path / "back")


def assert_comes_back(cli, data, out, back):
    cli("data import", out, "--out", back)
    for before, after in zip(read_episodes(data), read_episodes(back), strict=True):
        assert (after.id, after.header) == (before.id, before.header)
        assert pq.read_table(after.path).equals(pq.read_table(before.path))
    assert cli("data import --json", out, "--out", data)["episodes"] == 0


def test_a_label_edited_in_alpaca_comes_back(cli, lift_data, tmp_path):
    cli("data export --format alpaca", lift_data, "--out", out := tmp_path / "alpaca")
    records = json.loads((out / "rollouts.json").read_text())
    (out / "rollouts.json").write_text(json.dumps([records[0] | {"output": "rt_yaw_cw"}]))
    cli("data import", out, "--out", tmp_path / "back")
    assert read_episodes(tmp_path / "back")[0].steps()[0].action == ("RT_YAW_CW",)


def test_lerobot_has_the_pictures_and_continuous_actions(cli, refusal, data, tmp_path):
    """`make lerobot` opens an export with the real package."""
    out, steps = tmp_path / "lerobot", learnt(data)
    assert cli("data export --json --format LeRobot", data, "--out", out)["steps"] == len(steps)
    files = sorted(map(str, out.glob("data/*/*.parquet")))
    rows = datasets.Dataset.from_parquet(files, cache_dir=str(tmp_path / "cache"))
    assert list(rows["index"]) == list(range(len(steps)))
    actions = np.array(rows["action"][:]).reshape(len(steps), -1, 8)
    assert actions[..., :3] == pytest.approx(np.array([s.setpoint_poses for s in steps])[..., :3])
    assert actions[..., 7].tolist() == [list(step.setpoint_closed) for step in steps]
    assert np.abs(np.diff(actions[..., 3:7], axis=0)).max() < 0.2
    assert np.array_equal(rows[5]["observation.images.scene"], steps[5].observation.images["scene"])
    stats = json.loads((out / "meta/stats.json").read_text())
    assert stats["action"]["mean"] == pytest.approx(actions.mean(axis=0).flatten())
    assert "is in use" in refusal("data export --format lerobot", data, "--out", out)
