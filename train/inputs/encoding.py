"""Turns the selected episodes into samples, and fills the feature cache with their pictures.

The *feature cache* stores the vision tower's output on disk (see `feature_cache.py`). A *block* is
the pictures whose features share one file of that cache.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import compress, islice
from pathlib import Path

from showharness.progress import track_progress
from showharness.train.agreement import require_same_tokens, require_same_vision
from showharness.train.config import TrainConfig
from showharness.train.inputs.cache_exchange import fill_caches_together
from showharness.train.inputs.feature_cache import FeatureCache, cache_folder
from showharness.train.inputs.hindsight import look_back
from showharness.train.inputs.image_block import ImageBlock
from showharness.train.inputs.order import prefetch
from showharness.train.inputs.samples import SampleStore
from showharness.train.inputs.selection import EpisodeSelection
from showharness.train.processes import Processes
from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.tokens import PromptTokenizer

GPU_DECODING_THREADS = 8
"""The number of threads that decode pictures when the model is on a GPU.

When the model is on a CPU, only one thread decodes, because the model needs the cores.
"""


@contextmanager
def encode_samples(
    backbone: Backbone,
    tokens: PromptTokenizer,
    config: TrainConfig,
    selection: EpisodeSelection,
    processes: Processes,
) -> Iterator[tuple[SampleStore, SampleStore]]:
    """Yield the training and the validation samples, which can be read until the block ends."""
    cache = FeatureCache(backbone, cache_folder())
    with (
        cache.space.reserve(_count_pictures(config, selection) * cache.bytes_per_picture),
        open_sample_stores(tokens, cache, config) as (training, validation),
    ):
        title = "Encoding pictures" if processes.index == 0 else ""
        blocks = add_episodes(config, selection, training, validation, title)
        # Every process adds every sample, but only one process encodes each block.
        require_same_vision(processes, training)
        if processes.local_count == processes.count:  # one machine, and so one cache
            fill_cache(cache, islice(blocks, processes.local_index, None, processes.count))
        else:
            fill_caches_together(processes, cache, blocks, partial(fill_cache, cache))
        processes.wait()
        require_same_tokens(processes, training)
        yield training, validation


@contextmanager
def open_sample_stores(
    tokens: PromptTokenizer, cache: FeatureCache, config: TrainConfig
) -> Iterator[tuple[SampleStore, SampleStore]]:
    """Yield an empty store for the training samples, and one for the validation samples."""
    random_changes = config.augment, config.camera_dropout, config.mirror == "on"
    with (
        closing(SampleStore(tokens, cache, *random_changes)) as training,
        closing(SampleStore(tokens, cache)) as validation,
    ):
        yield training, validation


def add_episodes(
    config: TrainConfig,
    selection: EpisodeSelection,
    training: SampleStore,
    validation: SampleStore,
    title: str,
) -> Iterator[ImageBlock]:
    """Add each episode to its store, and yield the blocks. With a `title`, show the progress."""
    jobs = [(episode, training) for episode in selection.training]
    jobs += [(episode, validation) for episode in selection.validation]
    yield training.black_block
    for episode, store in track_progress(jobs, title) if title else jobs:
        steps = episode.steps()
        is_usable = [not episode.skip_reason(step, config.policy_steps) for step in steps]
        hindsight = []
        if config.hindsight == "on" and store is training:
            # A twin's route leads to the goal of another instruction.
            succeeded = episode.header.outcome.success and not episode.is_twin
            hindsight = look_back(steps, succeeded)
        yield from store.add(list(compress(steps, is_usable)), list(compress(hindsight, is_usable)))


def _count_pictures(config: TrainConfig, selection: EpisodeSelection) -> int:
    """Return about how many pictures the run encodes.

    Only training episodes have variants, and a twin shares the pictures of its original.
    """
    variants = (1 + config.augment) * (2 if config.mirror == "on" else 1)
    training, validation = (
        sum(not episode.is_twin for episode in part)
        for part in (selection.training, selection.validation)
    )
    steps_per_episode = selection.step_count / len(selection.training + selection.validation)
    return int(
        steps_per_episode * len(selection.setup.cameras) * (variants * training + validation)
    )


def fill_cache(cache: FeatureCache, blocks: Iterable[ImageBlock]) -> None:
    """Encode the blocks that the cache lacks. Meanwhile, threads decode the next blocks."""

    def decode_if_missing(block: ImageBlock) -> tuple[Path, list[Picture]]:
        is_cached = cache.claim(block.path, len(block.files))
        return block.path, [] if is_cached else block.decode(cache.picture_size)

    threads = 1 if cache.device.type == "cpu" else GPU_DECODING_THREADS
    for path, pictures in prefetch(decode_if_missing, blocks, threads):
        if pictures:
            cache.write(path, pictures)
