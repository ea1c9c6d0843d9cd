"""Models without a fast path, and SHOWHARNESS_FAST_PATH=0, against transformers with PEFT."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from model_pair import ModelPair
from tiny_families import mllama, save_family
from tiny_models import save_model
from torch.autograd import grad

from showharness import Setup, ShowHarnessError
from showharness.vlm.loading import load_backbone
from showharness.vlm.manifest import ModelDepth
from showharness.vlm.prompt_styles import compact_prompt_spec
from showharness.vlm.stock import StockBackbone

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")


def test_loss_gradients_and_two_arms_scores(stock_model, handover_data, tmp_path):
    models = ModelPair(stock_model, handover_data, size=64)
    models.observations[1] = replace(models.observations[1], task="Do something else, and slowly.")
    models.assert_training_matches(tmp_path)
    models.observations = models.observations[:2]
    models.assert_scores_match()


def test_gradient_checkpointing_saves_less_and_changes_nothing(stock_model, lift_data, tmp_path):
    models, gradients, saved = ModelPair(stock_model, lift_data, size=64), [], []
    samples = models.samples(tmp_path)
    for enabled in (True, False):
        models.ours.set_gradient_checkpointing(enabled)
        saved.append(0)

        def count(tensor):
            saved[-1] += tensor.numel()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            loss = models.learner(samples).cross_entropy
        gradients.append(grad(loss, models.learner.trainable_parameters()))
    torch.testing.assert_close(*gradients)
    assert saved[0] < saved[1] / 2


def test_the_variable_turns_the_fast_path_off(model, lift_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOWHARNESS_FAST_PATH", "0")
    models = ModelPair(model, lift_data, size=64)
    models.observations, models.actions = models.observations[:2], models.actions[:2]
    assert type(models.ours) is StockBackbone
    models.assert_training_matches(tmp_path)
    models.assert_scores_match()
    monkeypatch.setenv("SHOWHARNESS_FAST_PATH", "off")
    with pytest.raises(ShowHarnessError, match="Unknown SHOWHARNESS_FAST_PATH 'off'"):
        load_backbone(model, CPU, 64)


def test_an_adapter_trains_and_runs_when_the_fast_path_cannot_be_imported(
    adapter, lift_data, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOWHARNESS_FAST_PATH", "0")
    code = (
        "import sys; sys.modules['showharness.vlm.fast'] = None\n"
        "from showharness.cli.main import main\n"
        "_, data, old, out = sys.argv\n"
        "main(['train', '--max-steps=1', '--data', data, '--from-adapter', old, '--out', out])\n"
        "main([*'run --rig sim-franka --task lift --max-steps 1 --policy'.split(), out])\n"
    )
    command = [sys.executable, "-c", code, lift_data, adapter, tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("in float32, with the stock path") == 2


def test_bfloat16_gives_nearly_the_same_loss(lift_data, tmp_path, monkeypatch):
    model, losses = save_family("gemma4", tmp_path / "model"), []
    for dtype in ("float32", "bfloat16"):
        monkeypatch.setenv("SHOWHARNESS_DTYPE", dtype)
        models = ModelPair(model, lift_data, size=64)
        loss = models.learner(models.samples(tmp_path)[:1]).cross_entropy
        assert all(g.isfinite().all() for g in grad(loss, models.learner.trainable_parameters()))
        losses.append(loss.item())
    assert 0 < abs(losses[1] / losses[0] - 1) < 0.03


def test_a_compact_prompt_keeps_the_token_that_begins_a_text(tmp_path):
    backbone = load_backbone(save_family("gemma4", tmp_path), CPU, 64)
    assert compact_prompt_spec(backbone, Setup(1, ("scene",)), 0).template.startswith("<bos>Task:")


def test_a_model_with_cross_attention_is_refused(tmp_path):
    with pytest.raises(ShowHarnessError, match="through cross-attention"):
        load_backbone(save_model(*mllama(), tmp_path), CPU, 64)


def test_only_known_families_can_be_shortened(tmp_path):
    stock_model = save_family("internvl", tmp_path)
    with pytest.raises(ShowHarnessError, match="or add --vision-layers 0 --language-layers 0"):
        load_backbone(stock_model, CPU, 64, depth=ModelDepth(language=1))
