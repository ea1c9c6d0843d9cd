"""Steps as the model learns them, and the order that it meets them in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from showharness.data.episodes import Episode
from showharness.train.feature_cache import FeatureCache, read_features
from showharness.train.selection import why_skipped
from showharness.vlm.forward import Prompt
from showharness.vlm.tokens import Ids, Tokens


@dataclass(frozen=True)
class Sample:
    ids: Ids
    answer: Ids
    features_file: Path
    pictures: slice

    def prompt(self) -> Prompt:
        return Prompt(self.ids, read_features(self.features_file, self.pictures))


def samples_of(episode: Episode, tokens: Tokens, cache: FeatureCache) -> list[Sample]:
    steps = [step for step in episode.steps() if not why_skipped(episode, step)]
    file = cache.store([p for step in steps for p in tokens.spec.pictures(step.observation)])
    n = len(tokens.spec.cameras)
    return [
        Sample(tokens.prompt(s.observation), tokens.answer(s.action), file, slice(i * n, i * n + n))
        for i, s in enumerate(steps)
    ]


def batches(samples: Sequence[Sample], size: int, seed: int) -> Iterator[list[Sample]]:
    """Full batches without end. Each epoch's order follows from the seed and its number."""
    waiting: list[Sample] = []
    for epoch in count():
        order = np.random.default_rng([seed, epoch]).permutation(len(samples))
        waiting += [samples[i] for i in order]
        while len(waiting) >= size:
            yield waiting[:size]
            del waiting[:size]
