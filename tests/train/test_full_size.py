"""Qwen3.5-2B's published architecture, with random weights."""

import pytest
import tiny_models
import torch
import transformers as hf
from transformers.initialization import no_init_weights

from showharness.data.episodes import read_episodes
from showharness.train.lora_model import LoraModel, TrainingSample, lora_config
from showharness.vlm.backbone import EncodedPrompt
from showharness.vlm.fast.backbone import QwenBackbone
from showharness.vlm.memory import free_bytes
from showharness.vlm.prompt_styles import chat_prompt_spec
from showharness.vlm.tokens import PromptTokenizer


def build():
    processor = tiny_models.qwen_processor()
    config = hf.Qwen3_5Config.from_dict(tiny_models.qwen_config(processor))
    with no_init_weights():  # or torch draws every weight first, and transformers draws it again
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    model.init_weights()
    return QwenBackbone(model, processor, 256)


def test_rank_64_trains_67_million_weights_all_in_the_language_model():
    with torch.device("meta"):
        backbone = build()
        assert backbone.model.num_parameters() == 2_213_241_664
        learner = LoraModel(backbone, lora_config(backbone, 64, 0.05))
    trained = [name for name, weight in learner.named_parameters() if weight.requires_grad]
    assert learner.trainable_count == 67_276_800
    assert len(trained) == 2 * 186
    assert all(".language_model." in name and "lora_" in name for name in trained)


@pytest.mark.slow
@pytest.mark.skipif(free_bytes(torch.device("cpu")) < 15e9, reason="needs 15 GB of memory")
def test_it_takes_a_training_step(lift_data):
    torch.manual_seed(0)
    backbone, episode = build(), read_episodes(lift_data)[0]
    spec = chat_prompt_spec(backbone, episode.header.setup, 5, conventions=True)
    tokens, step = PromptTokenizer(backbone.processor.tokenizer, spec), episode.steps()[0]
    prompt = EncodedPrompt(
        tokens.encode_prompt(step.observation),
        backbone.encode(spec.pictures(step.observation)),
    )
    assert prompt.features.shape == (2, 64, 2048)
    learner, batch = (
        LoraModel(backbone, lora_config(backbone, 64, 0)),
        [TrainingSample(prompt, tokens.encode_answer(step.action))],
    )
    before = learner(batch).cross_entropy
    before.backward()
    assert all(weight.grad.isfinite().all() for weight in learner.trainable_parameters())
    torch.optim.AdamW(learner.trainable_parameters(), 1e-5).step()
    with torch.no_grad():
        assert learner(batch)[0] < before
