"""Steps as the model learns them, and the order that it meets them in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np

from showharness.data.episodes import Episode
from showharness.train.feature_cache import FeatureCache, read_features
from showharness.vlm.forward import Prompt
from showharness.vlm.tokens import Ids, Tokens


@dataclass(frozen=True)
class Sample:
    ids: Ids
    answer: Ids
    features_file: Path
    pictures: slice
    is_correction: bool

    def prompt(self) -> Prompt:
        return Prompt(self.ids, read_features(self.features_file, self.pictures))


def samples_of(
    episode: Episode, tokens: Tokens, cache: FeatureCache, policy_steps: bool
) -> list[Sample]:
    steps = [step for step in episode.steps() if not episode.why_skipped(step, policy_steps)]
    file = cache.store([p for step in steps for p in tokens.spec.pictures(step.observation)])
    n = len(tokens.spec.cameras)
    return [
        Sample(
            tokens.prompt(step.observation),
            tokens.answer(step.action),
            file,
            slice(i * n, i * n + n),
            step.source == "intervention",
        )
        for i, step in enumerate(steps)
    ]


def batches(
    samples: Sequence[Sample], size: int, seed: int, correction_share: float | None = None
) -> Iterator[list[Sample]]:
    """Full batches without end, of which corrections fill their share, if one is given."""
    kinds = [[s for s in samples if s.is_correction == kind] for kind in (True, False)]
    if correction_share is None or not all(kinds):
        correction_share, kinds = 0, [[], list(samples)]
    corrections, others = (_epochs(kind, seed) for kind in kinds)
    for n in count():  # a share that is no whole number of samples comes out right on average
        due = round(correction_share * size * (n + 1)) - round(correction_share * size * n)
        yield [*islice(corrections, due), *islice(others, size - due)]


def _epochs(samples: Sequence[Sample], seed: int) -> Iterator[Sample]:
    """Each epoch's order follows from the seed and its number."""
    for epoch in count():
        for i in np.random.default_rng([seed, epoch]).permutation(len(samples)):
            yield samples[i]
