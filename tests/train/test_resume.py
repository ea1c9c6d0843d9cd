"""Kills, Ctrl-C and divergence."""

import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.data.bin import delete_episodes
from showharness.train import checkpoints
from showharness.train.checkpoints import CHECKPOINT, RunFolder, TrainState
from showharness.train.step import OptimiserStepper
from showharness.train.trainer import train
from showharness.vlm.manifest import WEIGHTS_FILE, Manifest

SCRIPT = Path(__file__).parents[2] / "train" / "lora.py"


@pytest.fixture
def varied(quick):
    """With every source of chance, and validation."""
    chances = {"dropout": 0.1, "camera_dropout": 0.3, "augment": 1, "validation": 0.34}
    chances |= {"hindsight": "on", "mirror": "on"}
    return replace(quick, max_steps=20, learning_rate=2e-3, checkpoint_seconds=0, **chances)


def flags(settings, *names):
    names = ("data", "out", "model", "batch_size", "picture_size", "dropout", "validation", *names)
    return [f"--{name.replace('_', '-')}={getattr(settings, name)}" for name in names]


def assert_same_run(ours, theirs):
    for file in (WEIGHTS_FILE, f"best/{WEIGHTS_FILE}", "history.csv", "train.toml"):
        assert (ours / file).read_bytes() == (theirs / file).read_bytes(), file
    assert Manifest.read(ours).identity() == Manifest.read(theirs).identity()


def interrupt(monkeypatch, owner, name, at):
    """Ctrl-C arrives as the function is called for the `at`th time."""
    usual, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == at:
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.slow
def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(varied, tmp_path):
    train(whole := replace(varied, out=tmp_path / "whole"))
    more = flags(
        varied, "max_steps", "learning_rate", "camera_dropout", "augment", "hindsight", "mirror"
    )
    command = [sys.executable, SCRIPT, *more, "--checkpoint-seconds=0", "--resume"]
    rng = random.Random(0)
    for step in sorted(rng.sample(range(1, 15), 2)):
        with subprocess.Popen(command) as process:
            while not (varied.out / CHECKPOINT).exists() or TrainState.read(varied.out).step < step:
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
    train(replace(varied, resume=True))
    assert_same_run(varied.out, whole.out)
    assert not (varied.out / CHECKPOINT).exists()


@pytest.mark.slow
def test_a_crash_between_any_two_renames_resumes(varied, tmp_path, monkeypatch):
    varied, moves, move = replace(varied, max_steps=2, resume=True), [], checkpoints.move_durably

    def crashing(*paths):
        moves.append(paths)
        if len(moves) >= fatal:
            raise OSError("the power is off")
        move(*paths)

    monkeypatch.setattr(checkpoints, "move_durably", crashing)
    fatal = 1000
    train(whole := replace(varied, out=tmp_path / "whole"))
    for crash in range(1, len(moves) + 1, 2):
        fatal, moves[:], broken = crash, [], replace(varied, out=tmp_path / str(crash))
        with pytest.raises((OSError, ShowHarnessError), match="power"):
            train(broken)
        fatal = 1000
        train(broken)
        assert_same_run(broken.out, whole.out)


@pytest.mark.slow
def test_ctrl_c_saves_wherever_it_lands(varied, tmp_path, monkeypatch):
    varied = replace(varied, max_steps=9, checkpoint_seconds=1000, resume=True)
    train(whole := replace(varied, out=tmp_path / "whole"))
    for name, at, saved in (("compute_gradient", 3, 2), ("update", 2, 4), ("evaluate", 1, None)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt(patch, OptimiserStepper, name, at)
            train(varied)
        step = TrainState.read(varied.out).step
        assert Manifest.read(varied.out).training["steps"] == step == (saved or step)
    with pytest.raises(ShowHarnessError, match="Add --resume"):
        train(replace(varied, resume=False))
    with pytest.raises(
        ShowHarnessError, match=r"--learning-rate 0\.002, not --learning-rate 0\.001"
    ):
        train(replace(varied, learning_rate=1e-3))
    delete_episodes(fewer := shutil.copytree(varied.data, tmp_path / "fewer"), ["0"])
    with pytest.raises(ShowHarnessError, match="data has changed"):
        train(replace(varied, data=fewer))
    assert train(varied) == train(varied)
    assert Manifest.read(varied.out).provenance.resumes == 3
    assert_same_run(varied.out, whole.out)


@pytest.mark.slow
def test_an_overwritten_adapter_goes_only_for_one_that_runs_and_resumes(varied, monkeypatch):
    train(replace(varied, max_steps=0))
    compute_gradient, seen = OptimiserStepper.compute_gradient, []

    def watching(*arguments):
        seen.append((Manifest.read(varied.out).training["steps"], (varied.out / "best").exists()))
        assert (varied.out / CHECKPOINT).exists() == seen[-1][1]
        return compute_gradient(*arguments)

    monkeypatch.setattr(OptimiserStepper, "compute_gradient", watching)
    train(replace(varied, max_steps=9, checkpoint_seconds=1000, overwrite=True))
    assert {(steps > 0, best) for steps, best in seen} == {(False, False), (True, True)}


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(quick, monkeypatch):
    update, good = OptimiserStepper.update, []

    def spoiling(stepper, rate):
        good.append(stepper.weights.clone())
        update(stepper, rate)
        stepper.weights.mul_(1e30 if len(good) == 3 else 1)

    monkeypatch.setattr(OptimiserStepper, "update", spoiling)
    with pytest.raises(ShowHarnessError, match="no longer finite after step 3"):
        train(replace(quick, max_steps=9, checkpoint_seconds=0))
    assert Manifest.read(quick.out).training["steps"] == 2
    assert torch.equal(load_file(quick.out / CHECKPOINT)["weights"], good[2].cpu())


def test_a_version_1_checkpoint_opens_whole():
    progress = TrainState.read(folder := FIXTURES / "checkpoint-v1")
    assert (progress.step, progress.best_step, progress.budget.part_size) == (2, 2, 6)
    state = {name: torch.zeros(3) for name in ("weights", "exp_avg", "exp_avg_sq")}
    RunFolder(folder, replacing=False).restore(state := state | {"step": torch.zeros(())})
    assert (state["weights"].tolist(), state["step"].item()) == ([1, 2, 3], 2)
