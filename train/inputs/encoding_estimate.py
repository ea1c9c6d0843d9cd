"""Stands in for `encoding.py` in `train --estimate`. It encodes only a few pictures.

The samples have their real prompts and answers, but all have the features of one black picture.
That does not change how long a step takes.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from showharness.train.config import TrainConfig
from showharness.train.inputs.encoding import add_episodes, fill_cache, open_sample_stores
from showharness.train.inputs.feature_cache import FeatureCache, cache_folder
from showharness.train.inputs.image_block import ImageBlock
from showharness.train.inputs.samples import SampleStore
from showharness.train.inputs.selection import EpisodeSelection
from showharness.vlm.backbone import Backbone
from showharness.vlm.tokens import PromptTokenizer

TIMED_BLOCKS = 4
"""The first blocks cover each camera and variant. At most one batch of each is encoded."""


@dataclass(frozen=True)
class EncodingEstimate:
    """A run's samples, and what it will take to encode their pictures."""

    training: SampleStore
    validation: SampleStore
    pictures: int
    """The number of pictures that the run needs, with their variants."""
    missing: int
    """How many of them the cache lacks."""
    bytes_per_picture: int
    seconds: float


class _BlackPictureCache(FeatureCache):
    def read(self, path: Path, index: int) -> Tensor:
        return self._example


@contextmanager
def estimate_encoding(
    backbone: Backbone, tokens: PromptTokenizer, config: TrainConfig, selection: EpisodeSelection
) -> Iterator[EncodingEstimate]:
    """Yield the estimate, whose samples can be read until the block ends."""
    started = time.monotonic()
    cache = _BlackPictureCache(backbone, cache_folder())
    with open_sample_stores(tokens, cache, config) as (training, validation):
        pictures, missing = {}, {}
        to_time: list[ImageBlock] = []
        for block in add_episodes(config, selection, training, validation, "Counting pictures"):
            pictures[block.path] = len(block.files)
            if not cache.claim(block.path, len(block.files)):
                missing[block.path] = len(block.files)
                if len(to_time) < TIMED_BLOCKS and block is not training.black_block:
                    to_time.append(block)
        seconds = time.monotonic() - started
        if to_time:
            seconds += sum(missing.values()) * _seconds_per_picture(cache, to_time)
        counts = sum(pictures.values()), sum(missing.values())
        yield EncodingEstimate(training, validation, *counts, cache.bytes_per_picture, seconds)


def _seconds_per_picture(cache: FeatureCache, blocks: Sequence[ImageBlock]) -> float:
    with TemporaryDirectory(dir=cache.folder) as scratch:
        warm_up, *timed = (
            replace(block, path=Path(scratch, str(index)), files=block.files[: cache.batch_size])
            for index, block in enumerate([blocks[0], *blocks])
        )
        fill_cache(cache, [warm_up])
        started = time.monotonic()
        fill_cache(cache, timed)
        return (time.monotonic() - started) / sum(len(block.files) for block in timed)
