"""Commands on storage that is not a local disk, and commands that are killed and repeated."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.deploy.session import Session
from showharness.train.settings import TrainSettings
from showharness.train.step import OptimiserStepper
from showharness.train.trainer import train
from showharness.types import Decision
from showharness.units import Unit
from showharness.vlm.manifest import WEIGHTS_FILE

KILL_AT_RENAME = """
import os, sys
from showharness.cli.main import main

def replace(source, target, left=[int(sys.argv[2])], real=os.replace):
    left[0] -= os.path.basename(target).endswith(sys.argv[1])
    if not left[0]:
        os._exit(9)
    real(source, target)

os.replace = replace
main(sys.argv[3:])
"""
"""Runs a command, and kills it just before the Nth rename to a name with a given ending."""
RISING_POLICY = """
from showharness import Decision, Unit

class Rising:
    def decide(self, batch):
        return [Decision((Unit.MV_UP,))] * len(batch)
"""


@pytest.fixture
def data(lift_data, tmp_path):
    return shutil.copytree(lift_data, tmp_path / "data")


def files(folder):
    paths = filter(Path.is_file, folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def kill(ending, count, command, *more):
    arguments = [ending, str(count), *command.split(), *map(str, more)]
    assert subprocess.run([sys.executable, "-c", KILL_AT_RENAME, *arguments]).returncode == 9


def failing(number):
    def call(*_, **__):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "ending", "count"),
    [
        ("data split {data}", ".parquet", 2),
        ("data split {data}", "train", 1),
        ("data merge {data}", ".parquet", 2),
        ("data export {data} --format alpaca", "rollouts.json", 1),
        ("data export {data} --format lerobot", "data", 1),
        ("export {adapter}", "tokenizer_config.json", 1),
        ("data import {fixtures}/alpaca-v1", ".parquet", 1),
        ("eval --data {data} --policy python:rising:Rising", "report.html", 1),
    ],
)
def test_a_killed_command_can_be_repeated(
    cli, lift_data, adapter, tmp_path, monkeypatch, command, ending, count
):
    monkeypatch.chdir(tmp_path)
    Path("rising.py").write_text(RISING_POLICY)
    command = command.format(data=lift_data, fixtures=FIXTURES, adapter=adapter) + " --out"
    cli(command, whole := tmp_path / "whole")
    kill(ending, count, command, broken := tmp_path / "broken")
    assert not (broken / "train").exists()
    assert not (broken / "showharness.json").exists()
    subprocess.run([sys.executable, "-m", "showharness.cli", *command.split(), broken], check=True)
    assert files(broken) == files(whole)


@pytest.mark.slow
def test_a_killed_collection_is_completed_and_a_finished_one_is_added_to(cli, data):
    def seeds():
        return [episode.header.seed for episode in read_episodes(data)]

    command = "collect --rig sim-franka --task lift --episodes 3 --json --out"
    kill(".parquet", 2, command, data)
    cli("collect --rig sim-franka --task lift --episodes 1 --out", data)
    assert cli(command, data) == {"episodes": 3, "successes": 3}
    assert (seeds(), list(data.glob(".journal/*"))) == ([0, 1, 2, 3, 6, 4, 5], [])
    cli(command, data)
    assert sorted(seeds()) == [*range(10)]


def test_a_split_needs_no_folder_rename_and_survives_a_failed_move(
    cli, refusal, lift_data, tmp_path, monkeypatch
):
    def replace_files_only(source, target, real=os.replace):
        if Path(source).is_dir():
            failing(errno.ENOTSUP)()
        if is_full and broken / "train" in Path(target).parents:
            failing(errno.EDQUOT)()
        real(source, target)

    cli("data split", lift_data, "--out", whole := tmp_path / "whole")
    monkeypatch.setattr(os, "replace", replace_files_only)
    is_full, broken = True, tmp_path / "broken"
    assert "quota" in refusal("data split", lift_data, "--out", broken)
    is_full = False
    cli("data split", lift_data, "--out", broken)
    assert files(broken) == files(whole)


def test_an_export_lists_no_folder_for_each_picture(cli, lift_data, tmp_path, monkeypatch):
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder) or iterdir(folder))
    cli("data export --format alpaca", lift_data, "--out", tmp_path)
    assert len(listed) == len(set(listed))


def test_a_repeated_export_replaces_none_of_the_users_files(refusal, lift_data, tmp_path):
    (tmp_path / ".partial").mkdir()
    (tmp_path / "rollouts.json").write_text("the user's")
    assert "in use" in refusal("data export --format alpaca", lift_data, "--out", tmp_path)
    assert files(tmp_path) == {"rollouts.json": b"the user's"}


def test_commands_that_only_read_write_nothing(cli, data, franka, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    session = Session(franka, 7, out=data)
    session.observe()
    session.step(Decision((Unit.MV_UP,)))
    (journal,) = data.glob(".journal/*.arrows")
    shutil.copy(journal, journal.with_stem("crashed"))
    evolved = shutil.copytree(FIXTURES / "evolution-v1", tmp_path / "evolved")
    git = ["git", f"--git-dir={evolved / 'history.git'}"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    stream = (evolved / "history.fast-import").read_bytes()
    subprocess.run([*git, "fast-import", "--quiet"], input=stream, check=True)
    before = state()
    assert cli("data info --json", data)["unfinished"] == 1
    cli("data restore", data)
    cli("evolve log", evolved)
    assert state() == before
    session.finish("done")


@pytest.mark.parametrize("missing", ["fsync", "flock", "chmod", "renames between folders"])
def test_recording_works_on_storage_that_lacks(missing, cli, tmp_path, monkeypatch):
    def replace_within_a_folder(source, target, real=os.replace):
        if Path(source).parent != Path(target).parent:
            failing(errno.EXDEV)()
        real(source, target)

    monkeypatch.setattr(
        *{
            "fsync": (os, "fsync", failing(errno.EINVAL)),
            "flock": (fcntl, "flock", failing(errno.ENOSYS)),
            "chmod": (os, "chmod", failing(errno.EPERM)),
            "renames between folders": (os, "replace", replace_within_a_folder),
        }[missing]
    )
    cli("collect --rig sim-franka --task lift --episodes 1 --out", tmp_path)
    cli("data delete", tmp_path, 0)
    cli("data restore", tmp_path, 0)
    read_episodes(tmp_path)[0].verify()


def test_storage_without_renames_is_refused_before_a_step(refusal, data, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.ENOSYS))
    monkeypatch.setattr(Session, "step", lambda *_: pytest.fail("the arm moved"))
    for command in ("collect", "eval --policy expert"):
        message = refusal(f"{command} --rig sim-franka --task lift --out", data)
        assert f"Cannot write to {data}" in message


@pytest.mark.slow
def test_a_run_whose_folder_fails_is_saved_elsewhere(data, qwen, tmp_path, monkeypatch):
    def replace_outside_out(source, target, real=os.replace):
        if updates and settings.out in Path(target).parents:
            failing(errno.EDQUOT)()
        real(source, target)

    settings = TrainSettings(data, tmp_path / "a", qwen, max_steps=2, picture_size=64, resume=True)
    train(whole := replace(settings, out=tmp_path / "whole"))
    updates, update = [], OptimiserStepper.update
    monkeypatch.setattr(OptimiserStepper, "update", lambda *a: updates.append(update(*a)))
    monkeypatch.setattr(os, "replace", replace_outside_out)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(ShowHarnessError, match=r"quota\. Step 2 was saved in"):
        train(settings)
    (rescued,) = tmp_path.glob("showharness-rescued-*")
    train(replace(settings, out=rescued))
    assert (rescued / WEIGHTS_FILE).read_bytes() == (whole.out / WEIGHTS_FILE).read_bytes()
