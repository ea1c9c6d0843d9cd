"""A mirrored sample is a true sample of the mirrored scene."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.train.auxiliary_loss import CODE_LENGTH
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.inputs.hindsight import look_back
from showharness.train.inputs.mirror import mirror_action
from showharness.train.inputs.samples import SampleStore
from showharness.vlm.loading import load_backbone
from showharness.vlm.prompt_styles import chat_prompt_spec
from showharness.vlm.tokens import PromptTokenizer

MIRROR = np.diag([1, -1, 1])


def motion(unit):
    turn = Rotation.from_rotvec(unit.rotation or (0, 0, 0))
    return np.array(unit.translation or (0, 0, 0)), turn.as_matrix()


@pytest.mark.parametrize("unit", Unit)
def test_a_mirrored_unit_makes_the_reflected_motion(unit):
    (mirrored,) = mirror_action((unit,))
    (shift, turn), (mirrored_shift, mirrored_turn) = motion(unit), motion(mirrored)
    np.testing.assert_allclose(mirrored_shift, MIRROR @ shift)
    np.testing.assert_allclose(mirrored_turn, MIRROR @ turn @ MIRROR, atol=1e-12)
    assert unit.translation or unit.rotation or mirrored is unit


def test_pictures_words_label_and_offset_are_mirrored_together(qwen, lift_data, tmp_path):
    backbone, episode = load_backbone(qwen, torch.device("cpu"), 64), read_episodes(lift_data)[0]
    spec, steps = chat_prompt_spec(backbone, episode.header.setup, 5, False), episode.steps()
    sideways = [i for i, s in enumerate(steps) if s.action[0] in (Unit.MV_LEFT, Unit.MV_RIGHT)]
    index = sideways[1]  # so the history has such a move too
    unit = steps[index].action[0]
    cache = FeatureCache(backbone, tmp_path)
    tokens = PromptTokenizer(backbone.processor.tokenizer, spec)
    with closing(SampleStore(tokens, cache, mirror=True)) as samples:
        for block in samples.add(steps, look_back(steps, succeeded=True)):
            cache.write(block.path, block.decode(64))
        recorded = samples.read(index)
        drawn = [samples.read(index, np.random.default_rng(seed)) for seed in range(40)]
    mirrored = [sample for sample in drawn if sample.prompt.ids != recorded.prompt.ids]
    assert 10 < len(mirrored) < 30

    text = backbone.processor.decode(mirrored[0].prompt.ids)
    assert ("Mirrored." in text, unit.opposite in text, unit in text) == (True, True, False)
    answers = Counter(sample.answer for sample in mirrored)
    assert max(answers, key=answers.get) == tokens.encode_answer((unit.opposite,))
    flipped = [picture[:, ::-1].copy() for picture in spec.pictures(steps[index].observation)]
    torch.testing.assert_close(mirrored[0].prompt.features, backbone.encode(flipped))
    offset = recorded.auxiliary_target[CODE_LENGTH:][:3].numpy()
    assert offset[1] * unit.translation[1] > 0
    np.testing.assert_allclose(mirrored[0].auxiliary_target[CODE_LENGTH:][:3], MIRROR @ offset)
