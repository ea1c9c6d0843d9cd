"""Each saving against the plain transformers computation: float32, no dropout, within 1e-4."""

from dataclasses import replace

import plain
import pytest
import torch
from tiny_models import SMOLVLM

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies.tuned import Tuned
from showharness.train.feature_cache import FeatureCache, read_features
from showharness.train.learner import Learner
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.loading import load_backbone
from showharness.vlm.scoring import UnitTree
from showharness.vlm.tokens import Tokens

TOLERANCE = 1e-4


class Case:
    """A model with a LoRA that is not zero, and steps whose prompts differ in length."""

    def __init__(self, model, data, size=128):
        episode = read_episodes(data)[0]
        self.backbone = load_backbone(model, torch.device("cpu"), size, training_rank=8)
        self.spec = self.backbone.prompt_spec(episode.header.setup, size, 5, True)
        self.tokens = Tokens(self.backbone.processor.tokenizer, self.spec)
        torch.manual_seed(0)
        self.learner = Learner(self.backbone, rank=8, dropout=0).train()
        for weight in self.learner.trainable():
            torch.nn.init.normal_(weight, std=0.02)
        steps = episode.steps()
        self.seen = [steps[i].observation for i in (0, 2, -1)]
        self.actions = [steps[i].action for i in (0, 2, -1)]

    def gradients(self, loss):
        return torch.autograd.grad(loss, self.learner.trainable())

    def assert_training_matches(self, cache_folder):
        cache = FeatureCache(self.backbone, cache_folder)
        files = [cache.store(self.spec.pictures(seen)) for seen in self.seen]
        prompts = [
            Prompt(self.tokens.prompt(seen), read_features(file, slice(None)))
            for seen, file in zip(self.seen, files, strict=True)
        ]
        answers = [self.tokens.answer(action) for action in self.actions]
        count = sum(map(len, answers))
        fast = self.learner(prompts, answers)[0] / count
        pairs = zip(self.seen, self.actions, strict=True)
        slow = sum(plain.loss(self.backbone, self.spec, *pair) for pair in pairs) / count
        assert fast.item() == pytest.approx(slow.item(), abs=TOLERANCE)
        for ours, theirs in zip(self.gradients(fast), self.gradients(slow), strict=True):
            assert theirs.abs().max() > 0
            torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize("data", ["lift_data", "handover_data"])
@pytest.mark.parametrize("same_task", [True, False])
def test_loss_and_gradients(model, data, same_task, request, tmp_path):
    case = Case(model, request.getfixturevalue(data), size=256)
    if not same_task:
        case.seen[1] = replace(case.seen[1], task="Do something quite different, and slowly.")
    case.assert_training_matches(tmp_path)


def test_loss_and_gradients_with_smolvlms_real_weights(lift_data, tmp_path):
    Case(SMOLVLM, lift_data).assert_training_matches(tmp_path)


@pytest.mark.parametrize("data", ["lift_data", "handover_data"])
def test_unit_scores(model, data, request):
    case = Case(model, request.getfixturevalue(data))
    policy = Tuned(case.backbone, case.spec)
    policy.decide(case.seen[:1])  # the next call reuses this one's prefix, at another batch size
    for seen, decision in zip(case.seen[1:], policy.decide(case.seen[1:]), strict=True):
        for arm, scores in enumerate(decision.probabilities):
            slow = plain.unit_probabilities(case.backbone, case.spec, seen, decision.action[:arm])
            assert scores == pytest.approx(slow, abs=TOLERANCE)
            assert decision.action[arm] == max(slow, key=slow.get)


def test_a_frozen_model_runs_its_prefix_once(model, lift_data):
    case, lengths = Case(model, lift_data), []
    case.backbone.language_model.register_forward_pre_hook(
        lambda _, __, kwargs: lengths.append(kwargs["inputs_embeds"].shape[1]), with_kwargs=True
    )
    seen = case.seen[0]
    prompt = Prompt(case.tokens.prompt(seen), case.backbone.encode(case.spec.pictures(seen)))
    forward = FastForward(case.backbone, frozen=True)
    with torch.no_grad():
        first, second = forward.logits([prompt], [()]), forward.logits([prompt], [()])
    shared = prompt.ids.index(case.backbone.image_token)
    assert lengths == [shared, *[len(prompt.ids) - shared] * 2]
    assert torch.equal(first[0], second[0])


def test_a_sure_move_takes_one_pass():
    names = {Unit.MV_UP: (1, 2), Unit.MV_DOWN: (1, 3), Unit.MV_LEFT: (1, 4)}
    tree = UnitTree(names | {Unit.RT_YAW_CW: (5, 6), Unit.RT_YAW_CCW: (5, 7), Unit.DONE: (8,)})
    assert tree.next_stem() == (1,)
    tree.weigh((1,), 20 * torch.eye(9)[[1, 3]])
    assert tree.next_stem() is None
    assert tree.probabilities()[Unit.MV_DOWN] == pytest.approx(1)
