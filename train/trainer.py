"""From a dataset to an adapter."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from showharness.errors import ShowHarnessError
from showharness.progress import say, track
from showharness.train.feature_cache import FeatureCache, cache_folder
from showharness.train.learner import Learner
from showharness.train.loop import Loop
from showharness.train.samples import Sample, samples_of
from showharness.train.selection import Selection, select
from showharness.train.settings import TrainSettings
from showharness.vlm.backbone import Backbone
from showharness.vlm.loading import canonical_name, load_backbone
from showharness.vlm.manifest import MANIFEST, Manifest
from showharness.vlm.memory import activation_bytes, free_bytes, training_bytes
from showharness.vlm.tokens import Tokens

HEADROOM = 0.8


def train(settings: TrainSettings) -> Manifest:
    """Write a PEFT adapter and its manifest to `settings.out`."""
    selection = select(settings)
    _require_vacant(settings)
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    name = canonical_name(settings.model)
    backbone = load_backbone(name, accelerator.device, settings.picture_size, settings.rank)
    settings.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=settings.out) as staging:
        spec = backbone.prompt_spec(
            selection.setup, settings.picture_size, settings.history, settings.conventions
        )
        set_seed(settings.seed)
        learner = Learner(backbone, settings.rank, settings.dropout)
        if accelerator.is_main_process and settings.max_steps != 0:
            say(f"{selection} Fitting {learner.size:,} weights on {accelerator.device.type}.")
        figures: dict[str, float] = {"steps": 0}
        if settings.max_steps != 0:
            tokens = Tokens(backbone.processor.tokenizer, spec)
            with accelerator.local_main_process_first():
                training, validation = _encode(selection, backbone, tokens, settings.policy_steps)
            loop = Loop(learner, settings, accelerator, _part_size(backbone, learner, training))
            figures = loop.fit(training, validation)
        manifest = Manifest(
            base_model=name,
            arms=selection.setup.arms,
            step_m=selection.step_m,
            step_rad=selection.step_rad,
            prompt=spec,
            training=_record(settings, selection) | figures,
        )
        if accelerator.is_main_process:
            _save(learner, manifest, Path(staging), settings.out)
    accelerator.end_training()
    return manifest


def _require_vacant(settings: TrainSettings) -> None:
    out = settings.out
    if (out / MANIFEST).exists():
        if not settings.overwrite:
            raise ShowHarnessError(
                f"{out} already holds an adapter. Choose another --out, or add --overwrite."
            )
    elif out.is_file() or any(out.glob("[!.]*")):
        raise ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")


def _encode(
    selection: Selection, backbone: Backbone, tokens: Tokens, policy_steps: bool
) -> tuple[list[Sample], list[Sample]]:
    cache = FeatureCache(backbone, cache_folder())
    episodes = track(selection.training + selection.validation, "Encoding pictures")
    samples = {e.id: samples_of(e, tokens, cache, policy_steps) for e in episodes}
    return (
        [sample for episode in selection.training for sample in samples[episode.id]],
        [sample for episode in selection.validation for sample in samples[episode.id]],
    )


def _part_size(backbone: Backbone, learner: Learner, samples: Sequence[Sample]) -> int:
    """How many samples fit in memory at once, beside the prefix that they share."""
    free = HEADROOM * free_bytes(backbone.model.device) - training_bytes(learner.size)
    room = free / activation_bytes(backbone.model.config)
    prefix = min(sample.ids.index(backbone.image_token) for sample in samples)
    own = max(len(sample.ids) + len(sample.answer) for sample in samples) - prefix
    return max(1, int((room - prefix) / (own + prefix / 10)))  # each copies the prefix's keys


def _record(settings: TrainSettings, selection: Selection) -> dict[str, float]:
    return {
        "training_episodes": len(selection.training),
        "validation_episodes": len(selection.validation),
        "batch_size": settings.batch_size,
        "learning_rate": settings.learning_rate,
        "seed": settings.seed,
    }


def _save(learner: Learner, manifest: Manifest, staging: Path, out: Path) -> None:
    """Write everything before replacing anything, so that a full disk spares an older adapter."""
    learner.peft.save_pretrained(str(staging), save_embedding_layers=False)
    manifest.write(staging)
    for file in sorted(staging.iterdir(), key=lambda file: file.name == MANIFEST):
        shutil.copymode(staging / MANIFEST, file)  # safetensors leaves its file to the owner alone
        file.replace(out / file.name)
