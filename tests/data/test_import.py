"""The rollouts here are synthetic, built to the original's documented layout."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from stand_ins.rollouts import (
    FLIPPED_TOKENS,
    TOKENS,
    read_actions,
    write_released_dataset,
    write_rollout,
)

from showharness.data.episodes import read_episodes
from showharness.data.exchange.importing import import_rollouts
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("named", "flag", "expected"),
    [
        ("franka", None, FLIPPED_TOKENS),
        ("Piper", "franka", list(TOKENS)),
        ("piper_sim", None, list(TOKENS)),
        ("piper-dual", "franka", list(TOKENS)),
        ("piper_dual", "franka", list(TOKENS)),
        ("piper_dual_sim", "franka", list(TOKENS)),
        (None, "sim", FLIPPED_TOKENS),
        (None, "PIPER", list(TOKENS)),
    ],
)
def test_forward_depends_on_the_robot(named, flag, expected, source, out):
    write_rollout(source, about={"robot": named})
    import_rollouts(source, out, flag)
    assert read_actions(out) == [[*expected, "DONE"]]


def test_an_unknown_robot_does_not_get_the_directions_of_another(source, out):
    write_rollout(source, about={"robot": "so101"})
    assert "'so101', are not known" in import_rollouts(source, out, "franka").bad[str(source)]


@pytest.mark.parametrize(
    ("tokens", "changes", "expected"),
    [
        (TOKENS, {"heading": 10}, list(TOKENS)),
        (TOKENS, {"heading": 85}, ["MV_LEFT", "MV_BACK", "MV_RIGHT", "GRASP", "MV_UP"]),
        (
            ("MV_FWD", "ROTATE_CCW", "MV_FWD", "MV_UP"),
            {"heading": 0, "spin": 1.5},
            ["MV_FWD", "RT_YAW_CW", "MV_RIGHT", "MV_UP"],
        ),
        (TOKENS, {"heading": -45}, "45° off"),
        (("MV_FWD", "ROTATE_CW", "MV_FWD", "MV_UP"), {"heading": 0, "spin": 0.5}, "29° off"),
        (TOKENS, {"ee_pose": None}, "do not show where step 0 went"),
        (["MV_FWD"], {"ee_pose": [0.4, 0, 0.2, -0.38, 0.85, 0.15, 0.35]}, "do not show"),
    ],
)
def test_moves_that_follow_the_wrist_are_measured(tokens, changes, expected, source, out):
    write_rollout(source, tokens, {"robot": "piper-dual"}, **changes)
    bad = import_rollouts(source, out, "piper").bad
    if isinstance(expected, str):
        assert expected in bad[str(source)]
    else:
        assert read_actions(out) == [[*expected, "DONE"]]


def test_a_rollout_keeps_its_pictures_states_and_sizes(source, out):
    about = {"robot": "franka", "task": None, "task_text": "拿起 <image>", "step_m": 0.01}
    write_rollout(source, ("ROTATE_CW", "ROTATE_CCW", "GRASP", "MV_UP"), about)
    import_rollouts(source, out)
    (episode,) = read_episodes(out)
    first, _, grasp, last, _ = episode.steps()
    assert read_actions(out) == [["RT_YAW_CCW", "RT_YAW_CW", "GRASP", "MV_UP", "DONE"]]
    assert (first.move.step_m, first.move.step_rad, first.source) == (0.01, 0.15, "human")
    assert (first.observation.task, episode.header.outcome.success) == ("拿起 <image>", True)
    assert np.array_equal(
        last.observation.images["scene"], Image.open(source / "agentview/0003.png")
    )
    assert [s.observation.arm_states[0].holding for s in (grasp, last)] == [False, True]
    assert grasp.setpoint_poses[0] == last.observation.arm_states[0].pose


def test_the_generators_quaternions_are_reordered(source, out):
    write_rollout(source, about={}, kind="grasp", ee_pose=[0, 0, 0.1, 0.1, 0.2, 0.3, 0.4])
    import_rollouts(source, out, "sim")
    step = read_episodes(out)[0].steps()[0]
    assert (step.observation.arm_states[0].pose[3:], step.source) == (
        (0.2, 0.3, 0.4, 0.1),
        "expert",
    )


@pytest.mark.parametrize(("spin", "unit"), [(0.15, "RT_YAW_CCW"), (-0.15, "RT_YAW_CW"), (0, None)])
def test_a_pipers_turn_is_measured_and_never_guessed(spin, unit, source, out):
    write_rollout(source, ("ROTATE_CW", "MV_UP"), {"robot": "piper"}, spin, sides=("left", "right"))
    if bad := import_rollouts(source, out).bad:
        assert (unit, "do not show it" in bad[str(source)]) == (None, True)
    else:
        assert read_actions(out) == [[f"{unit} STILL", "MV_UP STILL", "DONE DONE"]]
        assert read_episodes(out)[0].header.setup.cameras == ("scene", "wrist_left", "wrist_right")


def test_good_rollouts_go_in_once_and_bad_ones_are_named(cli, refusal, source, out):
    franka = {"robot": "franka"}
    good = write_rollout(source / "a" / "deep" / "rollout_000", about=franka)
    write_rollout(source / "stack cups" / "rollout_001")
    for litter in ("__MACOSX", ".Trash-1000", "$RECYCLE.BIN"):
        shutil.copytree(good, source / litter / "rollout_000")
        (source / litter / "rollout_000" / "actions.jsonl").write_bytes(b"\0\5\26\7")
    (good / "._actions.jsonl").write_bytes(b"\0\5\26\7")
    write_rollout(source / "token", ["JUMP"], franka)
    write_rollout(source / "pose", about=franka, ee_pose=[1, 2])
    write_rollout(source / "arms", about=franka, sides=("left", "right"))
    (write_rollout(source / "missing", about=franka) / "wrist/0002.png").unlink()
    (write_rollout(source / "damaged", about=franka) / "wrist/0002.png").write_text("no picture")
    (write_rollout(source / "torn", about=franka) / "actions.jsonl").write_text('\n{"token": "MV')
    (write_rollout(source / "empty", about=franka) / "actions.jsonl").write_text("")
    write_rollout(source / "cut", about=franka | {"num_steps": 6})
    escaping = '{"token": "MV_UP", "agentview": "../a.png", "wrist": "b.png"}'
    (write_rollout(source / "outside", about=franka) / "actions.jsonl").write_text(escaping)

    found = cli("data import --json", source, "--out", out)
    causes = {
        "stack cups/rollout_001": "--robot",
        "token": "Unknown token 'JUMP'",
        "pose": "Line 1 of actions.jsonl is malformed: ee_pose",
        "arms": "this rollout has 2 arms",
        "missing": "0002.png is missing",
        "damaged": "wrist is damaged",
        "torn": "Line 2 of actions.jsonl",
        "empty": "no steps",
        "cut": "5 of its 6 steps",
        "outside": "outside the folder",
    }
    assert (found["episodes"], len(found["bad"])) == (1, len(causes))
    for name, cause in causes.items():
        assert cause in found["bad"][str(source / name)]
    moved = source.rename(source.with_name("moved"))
    again = cli("data import --json --robot piper --task {folder}", moved, "--out", out)
    assert (again["episodes"], again["already_there"], again["failed"]) == (1, 1, 1)
    assert {e.steps()[0].observation.task for e in read_episodes(out)} == {
        "Pick it up",
        "stack cups",
    }
    assert "Nothing was imported" in refusal("data import", moved / "torn", "--out", out)
    assert "No rollout" in refusal("data import", out, "--out", out)


def test_a_rollout_reads_the_same_however_it_was_saved(source, out, tmp_path):
    write_rollout(source, about={"robot": "franka", "task": "CAFÉ"})
    import_rollouts(source, tmp_path / "clean")
    for name in ("actions.jsonl", "metadata.json"):
        text = (source / name).read_text().upper().replace("NULL", "null").replace("\\U", "\\u")
        text = "\ufeff\r\n" + text.replace("/", "\\\\").replace("\n", " \r\n\r\n")
        (source / name).rename(source / name.title()).write_bytes(text.encode())
    assert import_rollouts(source, out).bad == {}
    assert pq.read_table(out / "data").equals(pq.read_table(tmp_path / "clean" / "data"))


def test_the_released_dataset_takes_its_labels_from_the_records(source, out):
    write_released_dataset(source / "real")
    report = import_rollouts(source, out, "piper")
    assert (report.episodes, report.bad, read_actions(out)) == (
        2,
        {},
        [[*FLIPPED_TOKENS, "DONE"]] * 2,
    )
    heights = [step.observation.arm_states[0].pose[2] for step in read_episodes(out)[0].steps()]
    assert heights == [0, 0.01, 0.02, 0.03, 0.04, 0.04]
    assert {e.steps()[0].observation.task for e in read_episodes(out)} == {"franka", "piper"}
    (source / "real" / "episodes.jsonl").unlink()
    assert "directions are unknown" in import_rollouts(source, out).bad[str(source / "real")]


def test_an_import_trains_even_without_poses(source, out, qwen, tmp_path, refusal):
    write_rollout(source, about={"robot": "franka"}, ee_pose=None)
    import_rollouts(source, out)
    settings = TrainSettings(out, tmp_path / "adapter", qwen, max_steps=1, picture_size=64)
    assert train(settings).training["loss"] > 0
    assert "without poses" in refusal("data export --format lerobot", out, "--out", tmp_path / "x")


def test_a_bad_record_costs_only_its_rollout(source, out):
    write_released_dataset(source)
    records = json.loads((source / "rollouts.json").read_text())
    records[0]["output"] = None
    (source / "rollouts.json").write_text(json.dumps(records))
    report = import_rollouts(source, out)
    assert (report.episodes, list(report.bad)) == (1, [str(source / "rollout_001")])


def test_a_second_import_names_other_directions_and_spares_the_weeding(cli, source, out):
    write_rollout(source, about={})
    import_rollouts(source, out, "franka")
    assert "other units" in import_rollouts(source, out, "piper").bad[str(source)]
    cli("data delete", out, 0)
    assert (import_rollouts(source, out, "franka").already_there, read_actions(out)) == (1, [])


def test_a_picture_with_a_damaged_header_leaves_out_only_its_rollout(source, out):
    for name in "ab":
        write_rollout(source / name)
    picture = next((source / "a").rglob("*.png"))
    content = bytearray(picture.read_bytes())
    content[11] ^= 1
    picture.write_bytes(content)
    report = import_rollouts(source, out, "franka", "Push")
    assert (report.episodes, list(report.bad)) == (1, [str(source / "a")])
