"""An evaluation is never flattered, mixed with another, or destroyed."""

import shutil
from importlib.resources import files

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from stand_ins.hosted import RawReply, reply_in_turn, serve_chat_api

from showharness import Decision, ShowHarnessError, Unit
from showharness.deploy.collect import collect
from showharness.deploy.evaluation import evaluate
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import WEIGHTS_FILE

pytestmark = pytest.mark.usefixtures("simulators")
EVAL = "eval --rig blocks --task lift --episodes 2 --max-steps 2 --processes 1 --json"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def test_a_default_eval_passes_over_what_the_adapter_and_its_parent_learnt(
    cli, refusal, adapter, franka, tmp_path
):
    collect(franka, range(100_001, 100_002), data := tmp_path / "taught")
    child = TrainSettings(data, tmp_path / "child", from_adapter=adapter, max_steps=0)
    assert train(child).seeds == {"learnt": [0, 1, 2, 100_001], "validation": []}
    command = EVAL.replace("blocks", "sim-franka").replace("steps 2", "steps 1")
    found = cli(command, "--policy", "random", "--against", child.out)
    for report in (found, found["against"]):
        assert [trial["seed"] for trial in report["trials"]] == [100_000, 100_002]
    evolve = "evolve --rig sim-franka --task lift --seed 90000 --policy"
    assert "held-out layouts" in refusal(evolve, child.out, "--out", tmp_path / "evolved")


def test_offline_scores_know_a_learnt_layout_under_another_id(cli, adapter, franka, tmp_path):
    collect(franka, range(2, 4), tmp_path)
    found = cli("eval --json --policy", adapter, "--data", tmp_path)
    assert [trial["learnt"] for trial in found["trials"]] == [True, False]


def test_copies_of_one_layout_give_no_narrow_interval(cli, tmp_path):
    for _ in range(2):
        cli("collect --rig blocks --task lift --episodes 1 --seed 0 --out", tmp_path)
    found = cli("eval --json --policy python:stand_ins.simulators:RisingPolicy --data", tmp_path)
    assert (found["episodes"], found["interval"]) == (2, [0, 1])


@pytest.mark.slow
def test_trials_are_replaced_only_on_request_or_by_their_repetition(cli, refusal, tmp_path):
    first = cli(EVAL, "--policy", "expert", "--out", tmp_path)
    (tmp_path / "seed-100000-slowed.mp4").write_text("mine")
    before = contents(tmp_path)
    assert "another --policy" in refusal(EVAL, "--policy", "random", "--out", tmp_path)
    assert contents(tmp_path) == before
    assert cli(EVAL, "--policy", "expert", "--out", tmp_path) == first
    cli(EVAL, "--policy", "random", "--seed", 5, "--overwrite", "--out", tmp_path)
    videos = sorted(file.name for file in tmp_path.glob("*.mp4"))
    assert videos == ["seed-100000-slowed.mp4", "seed-5.mp4", "seed-6.mp4"]


@pytest.mark.parametrize("name", ["report.html", "trials.csv", "seed-100000.mp4"])
def test_a_users_own_file_is_never_replaced(name, refusal, tmp_path):
    (tmp_path / name).write_text("mine")
    assert name in refusal(EVAL, "--policy", "expert", "--overwrite", "--out", tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_compare_replaces_only_a_comparison(cli, refusal, tmp_path):
    cli(EVAL, "--policy", "expert", "--out", run := tmp_path / "run")
    (tmp_path / "mine.html").write_text("mine")
    for page in (tmp_path / "mine.html", run / "report.html"):
        assert "would be lost" in refusal("compare", run, run, "--out", page)
    for _ in range(2):
        cli("compare", run, run, "--out", tmp_path / "new.html")


def test_a_second_evaluation_cannot_enter_the_folder_meanwhile(refusal, tmp_path):
    class Intruding:
        def decide(self, batch):
            assert "Another `eval`" in refusal(EVAL, "--policy", "expert", "--out", tmp_path)
            return [Decision((Unit.DONE,))]

    assert evaluate("blocks", "lift", Intruding(), range(1), tmp_path).episodes == 1


@pytest.mark.slow
def test_a_trial_lost_to_an_outage_is_left_out_until_it_is_played_again(cli, refusal, tmp_path):
    command, busy = f"{EVAL} --policy openai:big --timeout 1 --out", RawReply({}, 429)
    with serve_chat_api() as server:
        server.answer = reply_in_turn(busy)
        assert "no score" in refusal(command.replace("episodes 2", "episodes 1"), tmp_path)
        server.answer = reply_in_turn("MV_UP", "MV_UP", "MV_UP", busy)
        found = cli(command.replace("timeout 1", "timeout 3"), tmp_path)
        assert (found["episodes"], len(found["outages"])) == (1, 1)
        assert "1 trial(s) were lost" in (tmp_path / "report.html").read_text()
        compared = cli("compare --json", tmp_path, tmp_path, "--out", tmp_path / "both.html")
        assert compared["outages"] == 2 * found["outages"]
        server.answer = reply_in_turn("I would rather not.")
        assert "hosted model" in refusal(command, tmp_path)
        found = cli(command.replace("timeout 1", "timeout 60"), tmp_path, "--resume")
    assert (found["end_reasons"], found["outages"]) == ({"max_steps": 1, "halted": 1}, [])


def test_resuming_notices_other_weights_under_the_same_manifest(adapter, tmp_path):
    copy = shutil.copytree(adapter, tmp_path / "adapter")
    asked = "sim-franka", "lift", copy, range(9, 10), tmp_path / "out"
    evaluate(*asked, max_steps=1)
    save_file(
        {name: 2 * w for name, w in load_file(copy / WEIGHTS_FILE).items()}, copy / WEIGHTS_FILE
    )
    with pytest.raises(ShowHarnessError, match="other weights"):
        evaluate(*asked, max_steps=1, resume=True)


@pytest.mark.slow
def test_resuming_notices_an_edited_rig_file(tmp_path):
    text = (files("showharness.sim.tabletop") / "rigs" / "sim-franka.toml").read_text()
    asked = rig, *_ = tmp_path / "rig.toml", "lift", "expert", range(1), tmp_path / "out"
    for comment in ("", "# the same rig\n"):
        rig.write_text(comment + text)
        evaluate(*asked, max_steps=1, resume=True)
    rig.write_text(text.replace("[scene_camera]", "[scene_camera]\nfovy_degrees = 30"))
    with pytest.raises(ShowHarnessError, match="another version of the rig file"):
        evaluate(*asked, max_steps=1, resume=True)


LOADING = """
import random, threading, numpy, safetensors.torch
from stand_ins.simulators import RisingPolicy

def build():
    bias = numpy.load("bias.npy")

    class Loading(RisingPolicy):
        def decide(self, batch):
            return super().decide(batch[: len(bias)])

    policy = Loading()
    policy.lock, policy.start = threading.Lock(), random.SystemRandom().random()
    policy.weights = safetensors.torch.load_file("checkpoint")
    return policy
"""


@pytest.mark.parametrize(
    "retrain",
    [lambda: save_file({"w": torch.zeros(3)}, "checkpoint"), lambda: np.save("bias.npy", [2])],
)
def test_resuming_notices_a_checkpoint_that_a_python_policy_loads(retrain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loading_policy.py").write_text(LOADING)
    asked = "blocks", "lift", "python:loading_policy:build", range(1), "out"
    save_file({"w": torch.ones(3)}, "checkpoint")
    np.save("bias.npy", [1])
    for _ in range(2):
        evaluate(*asked, max_steps=1, resume=True)
    retrain()
    with pytest.raises(ShowHarnessError, match="other weights or code"):
        evaluate(*asked, max_steps=1, resume=True)
