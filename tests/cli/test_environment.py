"""Commands on a machine that is set up differently from ours, and the advice in their errors."""

import errno
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.improve.evolve.history import REPOSITORY_FOLDER, CandidateHistory
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import WEIGHTS_FILE

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def run(*arguments, stdout=subprocess.PIPE, **variables):
    return subprocess.run(
        [sys.executable, "-m", "showharness.cli", *map(str, arguments)],
        env=os.environ | variables,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )


@pytest.fixture
def data(lift_data, tmp_path):
    return shutil.copytree(lift_data, tmp_path / "data")


@pytest.mark.slow
def test_training_ignores_a_notebooks_backend_and_the_users_plot_style(data, qwen, tmp_path):
    (style := tmp_path / "matplotlibrc").write_text("text.usetex: True\n")
    flags = ["--model", qwen, "--max-steps", 1, "--picture-size", 64, "--out", tmp_path / "a"]
    variables = {"MPLBACKEND": "module://ipympl.backend_nbagg", "MATPLOTLIBRC": str(style)}
    result = run("train", "--data", data, *flags, **variables)
    assert (result.returncode, (tmp_path / "a" / "training.png").exists()) == (0, True)


@pytest.mark.slow
def test_a_task_that_the_outputs_encoding_cannot_hold_is_escaped(franka, tmp_path):
    session = Session(franka, out=(data := tmp_path / "data"))
    session.task = "拿起"
    rollout([session], ScriptedPolicy("MV_UP", "DONE"))
    result = run("data", "info", data, PYTHONIOENCODING="cp1252")
    assert (result.returncode, r"\u62ff\u8d77" in result.stdout) == (0, True)


@pytest.mark.slow
def test_a_closed_pipe_gives_its_cause_and_no_advice(data):
    reader, writer = os.pipe()
    os.close(reader)
    result = run("data", "info", data, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "showharness: Broken pipe.")


def test_evolve_needs_no_flag_that_git_2_25_lacks(tmp_path, monkeypatch):
    git = tmp_path / "git"
    real = shutil.which("git")
    git.write_text(f'#!/bin/sh\ncase "$*" in *initial-branch*) exit 129;; esac\nexec {real} "$@"\n')
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert CandidateHistory.open_for_writing(tmp_path).candidates == []
    assert (tmp_path / REPOSITORY_FOLDER / "HEAD").read_text() == "ref: refs/heads/champion\n"


@pytest.mark.slow
def test_a_clone_without_git_lfs_is_not_called_damaged(refusal, data, qwen, adapter, tmp_path):
    copies = {"model": qwen, "tuned": adapter}
    model, tuned = (shutil.copytree(folder, tmp_path / name) for name, folder in copies.items())
    for file, command in {
        model / "model.safetensors": f"train --data {data} --model {model} --out {tmp_path / 'b'}",
        tuned / WEIGHTS_FILE: f"run --rig sim-franka --task lift --policy {tuned}",
        read_episodes(data)[0].path: f"data info {data}",
    }.items():
        file.write_text(LFS_POINTER)
        assert f"{file} is only a Git LFS pointer" in refusal(command)


def test_only_a_damaged_episode_gets_the_advice_to_delete_it(data, monkeypatch):
    def message(episode):
        with pytest.raises(ShowHarnessError) as raised:
            episode.steps()
        return str(raised.value)

    def stale(*_):
        raise OSError(errno.ESTALE, "Stale file handle")

    episode = read_episodes(data)[0]
    assert "moved or deleted" in message(replace(episode, path=data / "gone.parquet"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", stale)
        assert message(episode).endswith("Stale file handle.")
    episode.path.write_bytes(episode.path.read_bytes()[:-20])
    assert "data delete" in message(episode)


@pytest.mark.slow
def test_weights_are_kept_without_chmod_and_with_a_linked_best(data, qwen, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    settings = TrainSettings(
        data, tmp_path / "a", qwen, max_steps=1, picture_size=64, overwrite=True
    )
    train(settings)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / WEIGHTS_FILE).write_text("the user's")
    (settings.out / "best").symlink_to(elsewhere)
    monkeypatch.setattr(os, "chmod", refuse)
    assert train(replace(settings, max_steps=2)).training["steps"] == 2
    assert (settings.out / WEIGHTS_FILE).exists()
    assert (elsewhere / WEIGHTS_FILE).read_text() == "the user's"
