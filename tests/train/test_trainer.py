import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import plain
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies import load_policy
from showharness.deploy.session import Session
from showharness.train import trainer
from showharness.train.feature_cache import FeatureCache
from showharness.train.samples import Sample, batches
from showharness.train.selection import select
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.loading import load_backbone

CPU = torch.device("cpu")


@pytest.fixture
def quick(lift_data, qwen, tmp_path):
    return TrainSettings(
        lift_data, tmp_path / "a", qwen, max_steps=3, batch_size=6, picture_size=64, dropout=0
    )


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.mark.parametrize(
    ("data", "rig", "task", "steps"),
    [
        ("lift_data", "sim-franka", "lift", 250),
        ("handover_data", "sim-piper-dual", "handover", 600),
    ],
)
def test_a_tiny_qwen_overfits_and_then_drives_the_arms(data, rig, task, steps, quick, request):
    data = request.getfixturevalue(data)
    settings = replace(quick, data=data, max_steps=steps, batch_size=16, learning_rate=2e-3)
    manifest = train(settings)
    assert manifest.training["accuracy"] > 0.99
    episodes = read_episodes(data)
    report = evaluate(rig, task, settings.out, range(len(episodes)))
    assert report.success_rate == 1
    assert [trial.steps for trial in report.trials] == [len(e.steps(False)) for e in episodes]

    # With PEFT and `generate` alone, the adapter says the unit's name and stops.
    backbone, step = load_backbone(settings.model, CPU, 64), episodes[0].steps()[4]
    inputs = plain.inputs(backbone, manifest.prompt, step.observation)
    reply = PeftModel.from_pretrained(backbone.model, settings.out).generate(
        **inputs, max_new_tokens=12
    )
    said = backbone.processor.decode(reply[0, inputs["input_ids"].shape[1] :])
    assert said == " ".join(step.action) + "<|im_end|>"


def test_the_defaults_are_the_papers_recipe(lift_data, qwen, tmp_path):
    settings = TrainSettings(lift_data, tmp_path, qwen, max_steps=1)
    manifest = train(settings)
    config = PeftModel.from_pretrained(load_backbone(qwen, CPU, 256).model, tmp_path).peft_config
    assert (config["default"].r, config["default"].lora_alpha) == (64, 128)
    assert config["default"].lora_dropout == 0.05
    assert (settings.epochs, settings.batch_size, settings.learning_rate) == (40, 32, 1e-4)
    assert TrainSettings.model == "Qwen/Qwen3.5-2B"
    assert (manifest.prompt.cameras, manifest.prompt.picture_size) == (("scene", "wrist"), 256)
    assert all(f"{unit}: {unit.effect}" in manifest.prompt.template for unit in Unit)


def test_bfloat16_learns_as_float32_does(quick, model, monkeypatch):
    settings = replace(quick, model=model, max_steps=6, learning_rate=2e-3, overwrite=True)
    exact = train(settings).training["loss"]
    monkeypatch.setenv("SHOWHARNESS_DTYPE", "bfloat16")
    assert 0 < abs(train(settings).training["loss"] / exact - 1) < 0.03
    assert evaluate("sim-franka", "lift", settings.out, range(1), max_steps=2).episodes == 1


def test_a_batch_taken_in_parts_gives_the_same_adapter(quick, tmp_path, monkeypatch):
    train(quick)
    monkeypatch.setattr(trainer, "free_bytes", lambda _: 0)
    train(replace(quick, out=tmp_path / "parts"))
    torch.testing.assert_close(weights(tmp_path / "parts"), weights(quick.out), atol=2e-5, rtol=0)


def test_accelerate_launch_gives_the_same_adapter(quick, tmp_path):
    train(quick)
    flags = f"--max-steps 3 --batch-size 6 --picture-size 64 --dropout 0 --model {quick.model}"
    script = Path(__file__).parents[2] / "train" / "lora.py"
    launch = [Path(sys.executable).with_name("accelerate"), "launch", script, *flags.split()]
    subprocess.run([*launch, "--data", quick.data, "--out", tmp_path / "b"], check=True)
    torch.testing.assert_close(weights(tmp_path / "b"), weights(quick.out), atol=2e-5, rtol=0)


def test_validation_is_split_by_episode(quick):
    settings = replace(quick, validation=0.34)
    chosen = select(settings)
    assert (len(chosen.training), len(chosen.validation)) == (2, 1)
    assert {e.id for e in chosen.training + chosen.validation} == {
        e.id for e in read_episodes(quick.data)
    }
    assert train(settings).training["validation_loss"] > 0


def test_only_what_a_teacher_meant_is_learnt(quick, franka, tmp_path):
    up, data = (Unit.MV_UP,), tmp_path / "data"
    session = Session(franka, out=data)
    sources = ["policy", "plugin", *["human"] * 12]
    refused = [session.step(Decision(up, source)).result for source in sources].count("refused")
    session.finish("done", success=True)
    session = Session(franka, out=data)
    for source in ("human", "intervention"):
        session.step(Decision(up, source))
    session.finish("abandoned")
    chosen = select(replace(quick, data=data))
    assert chosen.kept == 12 - refused + 1
    assert chosen.skipped == {
        "chosen by a policy": 1,
        "chosen by a plugin": 1,
        "refused": refused,
        "in failed episodes": 1,
    }


def test_features_are_keyed_by_pixels_and_vision_weights(qwen, franka, tmp_path, monkeypatch):
    backbone, picture = load_backbone(qwen, CPU, 256), franka.cameras["scene"].read()
    cache = FeatureCache(backbone, tmp_path)
    first = cache.store([picture])
    with monkeypatch.context() as patch:
        patch.delattr(type(backbone).__base__, "encode")
        assert FeatureCache(backbone, tmp_path).store([picture.copy()]) == first
    assert cache.store([picture // 2]) != first
    assert cache.store([picture.reshape(128, 512, 3)]) != first
    next(backbone.model.model.visual.parameters()).view(-1)[-1] += 1
    assert FeatureCache(backbone, tmp_path).store([picture]) != first


def test_an_adapter_is_replaced_only_when_asked(quick):
    train(quick)
    with pytest.raises(ShowHarnessError, match="--overwrite"):
        train(quick)
    assert train(replace(quick, max_steps=0, overwrite=True)).training["steps"] == 0


def test_a_model_that_gives_no_finite_loss_saves_nothing(quick, tmp_path):
    broken = shutil.copytree(quick.model, tmp_path / "broken")
    model = load_backbone(quick.model, CPU, 64).model
    model.get_decoder().norm.weight.fill_(torch.nan)
    model.save_pretrained(broken)
    with pytest.raises(ShowHarnessError, match="no longer finite"):
        train(replace(quick, model=str(broken)))
    assert not list(quick.out.iterdir())


def test_each_epoch_meets_each_sample_once():
    order = batches([replace(sample(False), ids=i) for i in range(50)], 20, seed=0)
    met = [s.ids for _ in range(5) for s in next(order)]
    assert sorted(met[:50]) == sorted(met[50:]) == list(range(50))
    assert met[:50] != met[50:]


def sample(is_correction):
    return Sample((), (), Path(), slice(0), is_correction)


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 1])
def test_corrections_fill_their_share_of_each_batch(share):
    order = batches([*map(sample, [True] * 3 + [False] * 97)], 16, 0, share)
    counts = [sum(s.is_correction for s in next(order)) for _ in range(100)]
    assert (sum(counts), max(counts) - min(counts) <= 1) == (round(1600 * share), True)


def test_the_share_decides_what_is_learnt(quick, franka, tmp_path):
    """With the same picture labelled both ways, the model takes the side that weighs more."""
    data = tmp_path / "data"
    for unit, source in [(Unit.MV_LEFT, "intervention"), *[(Unit.MV_RIGHT, "human")] * 4]:
        session = Session(franka, out=data)
        session.step(Decision((unit,), source))
        session.finish("done", success=True)
    settings = replace(quick, data=data, max_steps=60, learning_rate=2e-3, overwrite=True)
    for share, expected in ((None, Unit.MV_RIGHT), (0.8, Unit.MV_LEFT)):
        train(replace(settings, intervention_share=share))
        policy = load_policy(settings.out, franka).policy
        assert policy.decide([Session(franka).observe()])[0].action == (expected,)
    with pytest.raises(ShowHarnessError, match="hold no corrections"):
        train(replace(quick, intervention_share=0.5))
