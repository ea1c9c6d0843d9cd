import io
import os
import random
import shutil
from dataclasses import replace

import av
import datasets
import pytest
from PIL import Image

from showharness import Decision, ShowHarnessError, Unit
from showharness.data import camera_faults, editing
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.data.info import describe_dataset
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig
from showharness.train.inputs.selection import select_episodes
from showharness.train.settings import TrainSettings


@pytest.fixture
def data(lift_data, tmp_path):
    return shutil.copytree(lift_data, tmp_path / "data")


def contents(folder):
    return {episode.id: episode.path.read_bytes() for episode in read_episodes(folder)}


def warnings(folder):
    return [
        text for text in describe_dataset(folder).warnings if not text.startswith("Never shown")
    ]


def repaint(episode, camera, paint):
    table = EpisodeTable.read(episode)
    painted = paint([{"bytes": files[camera]} for files in table.pictures])
    pictures = [
        {**old, camera: new["bytes"]} for old, new in zip(table.pictures, painted, strict=True)
    ]
    replace(table, pictures=pictures).write(episode.path)


def test_split_then_merge_gives_the_dataset_back(cli, data, tmp_path):
    parts, whole = tmp_path / "parts", tmp_path / "whole"
    assert cli("data split --json", data, "--out", parts) == {"train": 2, "test": 1}
    merge = ("data merge --json", parts / "train", parts / "test", data, "--out", whole)
    assert (cli(*merge), cli(*merge)) == ({"episodes": 3}, {"episodes": 0})
    assert contents(whole) == contents(data)


def test_merge_copies_nothing_if_anything_clashes(
    refusal, data, lift_data, handover_data, tmp_path
):
    assert "2 arms" in refusal("data merge", data, handover_data, "--out", tmp_path / "out")
    editing.mark_outcome(read_episodes(data)[2], success=False)
    assert "two edits" in refusal("data merge", data, lift_data, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_bin_is_unseen_and_gives_all_back(cli, refusal, data, tmp_path):
    before = contents(data)
    first, second, third = before
    assert "no episode '7'" in refusal("data delete", data, 0, 7)
    assert cli("data delete --json", data, 0, third) == {"deleted": [first, third]}
    rows = datasets.load_dataset(str(data), split="train", cache_dir=str(tmp_path / "cache"))
    assert set(rows["episode_id"]) == {second}
    assert f"1  {third}" in cli("data restore", data)
    assert cli("data restore --json", data, first, 1)["bin"] == []
    assert contents(data) == before


def test_a_damaged_episode_can_be_deleted(cli, data):
    (episode := read_episodes(data)[1]).path.write_bytes(b"torn")
    cli("data delete", data, episode.id)
    assert (describe_dataset(data).episodes, "unreadable" in cli("data restore", data)) == (2, True)


def test_a_trim_restarts_the_history_and_keeps_the_original(cli, data):
    before, episode = contents(data), read_episodes(data)[0]
    trimmed, _ = editing.trim(editing.trim(episode, slice(2, None))[0], slice(3))
    assert (
        trimmed.table()["step"].to_pylist() == trimmed.table()["history"].to_pylist() == [0, 1, 2]
    )
    after, versions = contents(data), []
    for name in ("-untrimmed", "-version-2", ""):  # the first restore put the last version here
        cli("data restore", data, episode.id + name)
        versions.append(contents(data))
    assert (versions[0], versions[2]) == (before, after)
    assert versions[1] not in (before, after)


def test_an_excluded_step_is_history_but_no_sample(data):
    settings = TrainSettings(data, data)
    kept, episode = (
        select_episodes(settings).step_count,
        editing.exclude_step(read_episodes(data)[0], 1),
    )
    assert (select_episodes(settings).step_count, select_episodes(settings).skipped) == (
        kept - 1,
        {"excluded": 1},
    )
    assert episode.steps()[2].observation.past[1] == episode.steps()[1].move


def test_an_edit_that_fails_changes_nothing(data, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = contents(data)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        editing.relabel(read_episodes(data)[0], "Other")
    assert (contents(data), list(data.glob(".journal/*"))) == (before, [])


def test_a_video_and_a_sheet_need_no_display(cli, data, tmp_path):
    video, sheet = tmp_path / "new" / "a.mp4", tmp_path / "a.PNG"
    cli("data view", data, "--episode", 2, "--video", video, "--sheet", sheet)
    steps = len(read_episodes(data)[2].steps())
    with av.open(video) as container:
        assert sum(1 for _ in container.decode(video=0)) == steps + 5
    assert Image.open(sheet).height == 304 * -(-steps // 4)


def test_sound_data_has_no_warning_but_for_units_never_shown(lift_data, handover_data):
    assert warnings(lift_data) == warnings(handover_data) == []
    (never,) = describe_dataset(lift_data).warnings
    assert ("RT_YAW_CW" in never, "RELEASE" in never, "GRASP" in never) == (True, True, False)


@pytest.mark.parametrize("looked_at", [60, 1])
def test_black_and_frozen_cameras_are_found(looked_at, data, monkeypatch):
    monkeypatch.setattr(camera_faults, "MAX_EPISODES", looked_at)
    Image.effect_noise((256, 256), 1).point(lambda v: v - 126).save(dark := io.BytesIO(), "PNG")
    _, second, third = read_episodes(data)
    repaint(second, "scene", lambda pictures: [{"bytes": dark.getvalue()}] * len(pictures))
    repaint(third, "wrist", lambda pictures: pictures[:5] + [pictures[5]] * (len(pictures) - 5))
    black, frozen = warnings(data)
    assert black.startswith("The camera scene is black in episode 1")
    assert frozen.startswith("The camera wrist is frozen in episode 2")


def test_an_item_that_is_carried_in_simulation_is_no_frozen_camera(data):
    episode = read_episodes(data)[0]
    held = [step.observation.arm_states[0].gripper_closed for step in episode.steps()].index(True)
    repaint(episode, "wrist", lambda files: files[:held] + [files[held]] * (len(files) - held))
    assert len(episode.steps()) - held > camera_faults.FROZEN_MOVES
    assert warnings(data) == []


def test_dithering_mixed_sizes_and_no_done_are_named(franka, tmp_path):
    session = Session(franka, out=tmp_path)
    for unit, scale in [(Unit.MV_LEFT, 1), (Unit.MV_RIGHT, 0.5)] * 3:
        session.step(Decision((unit,), "human", scale=scale))
    session.finish("done", success=True)
    done, dither, sizes = warnings(tmp_path)
    assert (done[:15], dither[:25]) == ("No step is DONE", "4 steps go back and forth")
    assert "2 cm (3), 1 cm (3)" in sizes


def test_a_second_recorder_with_another_rig_is_refused_before_either_saves(franka, tmp_path):
    (first := Session(franka, out=tmp_path)).step(Decision((Unit.MV_UP,)))
    with (
        open_rig("sim-piper-dual", "handover") as dual,
        pytest.raises(ShowHarnessError, match="2 arms"),
    ):
        Session(dual, out=tmp_path)
    first.discard()


def test_no_order_of_trims_deletes_and_restores_loses_the_whole_episode(cli, data):
    rng, (whole, *_) = random.Random(0), contents(data).values()
    cli("data delete", data, 1, 2)
    for other in data.glob(".bin/*"):
        other.unlink()
    for _ in range(40):
        live, binned = read_episodes(data), len(list(data.glob(".bin/*")))
        if binned and (not live or rng.random() < 0.5):
            cli("data restore", data, rng.randrange(binned))
        elif len(live[0].table()) > 1 and rng.random() < 0.7:
            editing.trim(live[0], slice(1, None))
        else:
            cli("data delete", data, 0)
        assert whole in [file.read_bytes() for file in data.rglob("*.parquet")]


def test_a_merge_does_not_bring_back_what_was_deleted(cli, data, lift_data):
    cli("data delete", data, 0)
    assert cli("data merge --json", lift_data, "--out", data) == {"episodes": 0}


def test_a_merge_respects_an_episode_that_is_under_way(franka, handover_data, refusal, tmp_path):
    Session(franka, out=tmp_path).step(Decision((Unit.MV_UP,)))
    assert "has 1 arm" in refusal("data merge", handover_data, "--out", tmp_path)
