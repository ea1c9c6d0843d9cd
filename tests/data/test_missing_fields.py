"""What the original's rollouts lack: a task, the table's height and a DONE."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from stand_ins.rollouts import FLIPPED_TOKENS, read_actions, write_released_dataset, write_rollout

from showharness.data import editing
from showharness.data.bin import files_in_bin
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.data.exchange.exporting import export_dataset
from showharness.data.exchange.importing import import_rollouts

FRANKA = {"robot": "franka"}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "left"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def records(data):
    shutil.rmtree(alpaca := data.with_name("alpaca"), ignore_errors=True)
    export_dataset(data, "alpaca", alpaca)
    return json.loads((alpaca / "rollouts.json").read_text())


def heights(episode):
    return [round(100 * step.observation.arm_states[0].pose[2]) for step in episode.steps()]


@pytest.mark.parametrize(
    ("tokens", "taught"),
    [
        ("GRASP MV_UP", "GRASP MV_UP DONE"),
        ("GRASP MV_UP RELEASE", "GRASP MV_UP RELEASE DONE"),
        ("GRASP" + 6 * " MV_UP", "GRASP" + 5 * " MV_UP" + " DONE"),
        ("MV_UP DONE", "MV_UP DONE"),
    ],
)
def test_a_success_ends_with_one_done_that_contradicts_no_label(tokens, taught, source, out):
    write_rollout(source, tokens.split(), FRANKA)
    import_rollouts(source, out)
    assert [record["output"] for record in records(out)] == taught.split()
    done = read_episodes(out)[0].steps()[-1].observation
    assert [move.executed[0] for move in done.past] == tokens.removesuffix(" DONE").split()
    assert done.arm_states[0].gripper_closed == ("GRASP" in tokens and "RELEASE" not in tokens)


def test_the_released_done_has_the_gripper_as_the_last_action_left_it(source, out):
    write_released_dataset(source, ["franka"], ("MV_DOWN", "GRASP", "MV_UP", "MV_DOWN", "RELEASE"))
    rows = source / "metadata/rollout_000/actions.jsonl"
    rows.write_text(rows.read_text().replace('"gripper_closed": null', '"gripper_closed": true'))
    import_rollouts(source, out)
    *_, release, done = records(out)
    assert ("holding" in release["instruction"], release["output"]) == (True, "RELEASE")
    assert ("Gripper open" in done["instruction"], done["output"]) == (True, "DONE")
    assert import_rollouts(source, out).updated == 0


def test_a_failure_gets_its_done_once_it_is_marked_a_success(source, out):
    write_rollout(source, about=FRANKA | {"success": False})
    import_rollouts(source, out)
    assert read_actions(out) == [FLIPPED_TOKENS]
    editing.mark_outcome(read_episodes(out)[0], success=True)
    assert read_actions(out) == [[*FLIPPED_TOKENS, "DONE"]]


def test_lerobot_gets_no_move_whose_end_is_unknown(source, out, tmp_path):
    write_rollout(source, about=FRANKA)
    import_rollouts(source, out)
    assert export_dataset(out, "lerobot", tmp_path / "lerobot").skipped == 1
    assert json.loads((tmp_path / "lerobot/meta/info.json").read_text())["total_episodes"] == 1


def test_a_folders_name_is_not_a_task(cli, source, out):
    unnamed = write_rollout(source / "rollout_000", about=FRANKA | {"task": None})
    write_rollout(source / "rollout_001", about=FRANKA)
    assert "--task" in import_rollouts(source, out).bad[str(unnamed)]
    cli("data import", source, "--out", out, "--task", "Push it {folder}")
    tasks = {step.observation.task for e in read_episodes(out) for step in e.steps()}
    assert tasks == {"Push it left", "Pick it up"}


def test_heights_are_shown_only_if_the_tables_is_known(cli, source, out):
    write_rollout(source, about={"robot": "piper"})
    import_rollouts(source, out)
    assert not any("Height" in record["instruction"] for record in records(out))
    assert "12 cm under" in import_rollouts(source, out, table_height=0.12).bad[str(source)]
    for table, lowest in ((-0.2, 20), (-0.12, 12), (-0.12, 12)):
        cli("data import", source, "--out", out, "--table-height", table)
        (episode,) = read_episodes(out)
        assert (episode.header.table_z, heights(episode)[0]) == (table, lowest)
    assert episode.steps()[0].setpoint_poses[0][2] == pytest.approx(0.13)
    assert "Height 12 cm" in records(out)[0]["instruction"]
    import_rollouts(out.with_name("alpaca"), back := out.with_name("back"), table_height=-1)
    assert pq.read_table(back / "data").equals(pq.read_table(episode.path), check_metadata=True)


def test_a_recorded_table_wins_and_one_height_is_for_one_robot(refusal, source, out):
    write_rollout(source / "a", about={"robot": "piper_sim", "sim_scene": {"z_table_m": -0.05}})
    import_rollouts(source, out, table_height=-0.3)
    assert heights(read_episodes(out)[0])[0] == 5
    write_rollout(source / "b", about=FRANKA)
    assert "franka and piper" in refusal("data import --table-height 0", source, "--out", out)


def imported_by_version_0_2(source, out):
    """Without a DONE, and with the folder's name as the task."""
    import_rollouts(source, out, "piper", "{folder}")
    return [EpisodeTable.read(episode)[:-1].write(episode.path) for episode in read_episodes(out)]


def test_a_second_import_completes_old_episodes_and_keeps_the_edits(cli, source, out):
    for name in "ab":
        write_rollout(source / name, about={"task": None})
    plain, edited = imported_by_version_0_2(source, out)
    editing.exclude_step(editing.trim(editing.relabel(edited, "Mine"), slice(1, 4))[0], 0)
    before = plain.path.read_bytes()
    command = "data import --json --robot piper --task Push --table-height -0.1"
    report = cli(command, source, "--out", out)
    assert (report["episodes"], report["updated"], report["other_task"]) == (0, 2, 1)
    plain, edited = read_episodes(out)
    assert (heights(plain), heights(edited)) == ([10, 11, 12, 13, 14, 14], [11, 12, 13, 14])
    assert [(e.steps()[-1].observation.task, e.steps()[-1].action) for e in (plain, edited)] == [
        ("Push", ("DONE",)),
        ("Mine", ("DONE",)),
    ]
    assert [step.excluded for step in edited.steps()] == [True, False, False, False]
    assert before in [file.read_bytes() for file in files_in_bin(out)]
    assert cli(command, source, "--out", out)["updated"] == 0


def test_an_old_import_of_moves_that_are_no_units_is_named(source, out):
    write_rollout(source, about={"robot": "piper_sim"}, heading=45)
    import_rollouts(source, out)
    (source / "metadata.json").write_text('{"robot": "piper-dual"}')
    cause = import_rollouts(source, out).bad[str(source)]
    assert f"data delete {out} {read_episodes(out)[0].id}" in cause


def test_ids_never_change(source, out):
    """Or a second import would add every episode again."""
    write_rollout(source, ["MV_UP"], FRANKA)
    for picture in source.glob("*/*.png"):
        picture.write_bytes(b"P6 1 1 255 abc")
    import_rollouts(source, out)
    assert read_episodes(out)[0].id == "20251009T085320000000-a37deee8de27"
