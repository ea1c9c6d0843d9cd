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
    random_changes = config.augment, config.camera_dropout, config.mirror == "on"
    with (
        cache.space.reserve(_count_pictures(config, selection) * cache.bytes_per_picture),
        closing(SampleStore(tokens, cache, *random_changes)) as training,
        closing(SampleStore(tokens, cache)) as validation,
    ):
        jobs = [(episode, training) for episode in selection.training]
        jobs += [(episode, validation) for episode in selection.validation]

        def add_episodes() -> Iterator[ImageBlock]:
            yield training.black_block
            tracked = track_progress(jobs, "Encoding pictures") if processes.index == 0 else jobs
            for episode, store in tracked:
                steps = episode.steps()
                is_usable = [not episode.skip_reason(step, config.policy_steps) for step in steps]
                hindsight = []
                if config.hindsight == "on" and store is training:
                    # A twin's route leads to the goal of another instruction.
                    succeeded = episode.header.outcome.success and not episode.is_twin
                    hindsight = look_back(steps, succeeded)
                yield from store.add(
                    list(compress(steps, is_usable)), list(compress(hindsight, is_usable))
                )

        # Every process adds every sample, but only one process encodes each block.
        require_same_vision(processes, training)
        threads = 1 if backbone.model.device.type == "cpu" else GPU_DECODING_THREADS
        encode = partial(_fill_cache, cache, threads=threads)
        if processes.local_count == processes.count:  # one machine, and so one cache
            encode(islice(add_episodes(), processes.local_index, None, processes.count))
        else:
            fill_caches_together(processes, cache, add_episodes(), encode)
        processes.wait()
        require_same_tokens(processes, training)
        yield training, validation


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


def _fill_cache(cache: FeatureCache, blocks: Iterable[ImageBlock], threads: int) -> None:
    """Encode the blocks that the cache lacks. Meanwhile, threads decode the next blocks."""

    def decode_if_missing(block: ImageBlock) -> tuple[Path, list[Picture]]:
        is_cached = cache.claim(block.path, len(block.files))
        return block.path, [] if is_cached else block.decode(cache.picture_size)

    for path, pictures in prefetch(decode_if_missing, blocks, threads):
        if pictures:
            cache.write(path, pictures)
