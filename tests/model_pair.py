"""Compares our loss, gradients and scores with those of stock transformers and PEFT."""

import pytest
import torch
import transformers_reference
from peft import get_peft_model
from torch.autograd import grad

from showharness.data.episodes import read_episodes
from showharness.deploy.policies.adapter import AdapterPolicy
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.lora_model import LoraModel, TrainingSample, lora_config
from showharness.vlm.backbone import EncodedPrompt
from showharness.vlm.devices import default_device
from showharness.vlm.loading import load_backbone
from showharness.vlm.prompt_styles import chat_prompt_spec
from showharness.vlm.tokens import PromptTokenizer

TOLERANCE = 1e-4


class ModelPair:
    """Two copies of a model with a LoRA that is not zero, and steps of different lengths."""

    def __init__(self, model, data, size=128):
        episode = read_episodes(data)[0]
        self.ours, self.stock = (load_backbone(model, default_device(), size) for _ in range(2))
        self.spec = chat_prompt_spec(self.ours, episode.header.setup, 5, True)
        self.tokens = PromptTokenizer(self.ours.processor.tokenizer, self.spec)
        torch.manual_seed(0)
        self.learner = LoraModel(self.ours, lora_config(self.ours, 8, dropout=0)).train()
        peft = get_peft_model(self.stock.model, lora_config(self.stock, 8, dropout=0))
        self.theirs = [weight for weight in peft.parameters() if weight.requires_grad]
        for mine, theirs in zip(self.learner.trainable_parameters(), self.theirs, strict=True):
            theirs.data.copy_(torch.nn.init.normal_(mine, std=0.02))
        steps = episode.steps()
        self.observations = [steps[i].observation for i in (0, 2, -1)]
        self.actions = [steps[i].action for i in (0, 2, -1)]

    def samples(self, folder):
        cache, samples = FeatureCache(self.ours, folder), []
        for observation, action in zip(self.observations, self.actions, strict=True):
            cache.write(file := cache.path([]), pictures := self.spec.pictures(observation))
            features = torch.stack([cache.read(file, i) for i in range(len(pictures))])
            samples.append(
                TrainingSample(
                    EncodedPrompt(self.tokens.encode_prompt(observation), features),
                    self.tokens.encode_answer(action),
                )
            )
        return samples

    def policy(self):
        self.learner.peft.merge_and_unload()
        return AdapterPolicy(self.ours, self.spec, len(self.actions[0]))

    def assert_training_matches(self, cache_folder):
        samples = self.samples(cache_folder)
        count = sum(len(sample.answer) for sample in samples)
        fast = self.learner(samples)[0] / count
        pairs = zip(self.observations, self.actions, strict=True)
        slow = (
            sum(transformers_reference.answer_loss(self.stock, self.spec, *pair) for pair in pairs)
            / count
        )
        assert fast.item() == pytest.approx(slow.item(), abs=TOLERANCE)
        gradients = grad(fast, self.learner.trainable_parameters()), grad(slow, self.theirs)
        for ours, theirs in zip(*gradients, strict=True):
            assert theirs.abs().max() > 0
            torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)

    def assert_scores_match(self):
        policy = self.policy()
        decisions = policy.decide(self.observations[:1])
        decisions += policy.decide(self.observations[1:])  # on the same prefix
        for observation, decision in zip(self.observations, decisions, strict=True):
            for arm, scores in enumerate(decision.probabilities):
                slow = transformers_reference.unit_probabilities(
                    self.stock, self.spec, observation, decision.action[:arm]
                )
                assert scores == pytest.approx(slow, abs=TOLERANCE)
                assert decision.action[arm] == max(slow, key=slow.get)
