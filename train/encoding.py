"""From the chosen episodes to samples whose pictures are all in the feature cache."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from accelerate import Accelerator

from showharness.progress import track
from showharness.train.feature_cache import FeatureCache, cache_folder
from showharness.train.order import ahead
from showharness.train.samples import Samples, Shots
from showharness.train.selection import Selection
from showharness.train.settings import TrainSettings
from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.tokens import Tokens


def encode(
    backbone: Backbone,
    tokens: Tokens,
    settings: TrainSettings,
    selection: Selection,
    accelerator: Accelerator,
    stack: ExitStack,
) -> tuple[Samples, Samples]:
    """A machine's processes share the work, and each decodes on threads while it encodes."""
    cache = FeatureCache(backbone, settings.picture_size, cache_folder())
    training, validation = (
        stack.enter_context(closing(Samples(tokens, cache, *variety)))
        for variety in ((settings.augment, settings.camera_dropout), ())
    )
    work = [(e, training) for e in selection.training]
    work += [(e, validation) for e in selection.validation]

    def needed() -> Iterator[Shots]:
        yield training.black
        shown = track(work, "Encoding pictures") if accelerator.is_main_process else work
        for episode, samples in shown:
            steps = episode.steps()
            kept = [step for step in steps if not episode.why_skipped(step, settings.policy_steps)]
            yield from samples.add(kept, cache)

    def missing(shots: Shots) -> tuple[Path, list[Picture]]:
        return shots.path, [] if cache.holds(shots.path) else shots.decode(cache.size)

    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    mine = islice(needed(), accelerator.local_process_index % processes, None, processes)
    for path, pictures in ahead(
        missing, mine, threads=1 if backbone.model.device.type == "cpu" else 8
    ):
        if pictures:
            cache.write(path, pictures)
    accelerator.wait_for_everyone()
    return training, validation
