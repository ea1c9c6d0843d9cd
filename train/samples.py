"""Steps as the model learns them, and the order that it meets them in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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


def batches(chances: NDArray[np.float64], size: int, seed: int) -> Iterator[list[int]]:
    """Full batches of sample numbers, without end, in an order that follows from the seed.

    A sample takes part in each pass with the chance that `chances` gives it as the pass begins.
    """
    waiting: list[int] = []
    for epoch in count():
        rng = np.random.default_rng([seed, epoch])
        order = rng.permutation(len(chances))
        waiting += order[rng.random(len(order)) < chances[order]].tolist()
        while len(waiting) >= size:
            yield waiting[:size]
            del waiting[:size]
