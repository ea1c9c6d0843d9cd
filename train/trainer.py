"""From datasets to an adapter."""

import math
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, set_seed

from showharness.errors import ShowHarnessError
from showharness.files import exclusive
from showharness.progress import say
from showharness.train import resuming
from showharness.train.budget import Budget, fit_budget
from showharness.train.checkpoints import CHECKPOINT, Progress, RunFolder
from showharness.train.encoding import encode
from showharness.train.learner import Learner, lora_config
from showharness.train.loop import Loop
from showharness.train.report import confusion, write_report
from showharness.train.samples import Samples
from showharness.train.selection import Selection, select
from showharness.train.settings import TrainSettings
from showharness.train.stepper import Stepper
from showharness.units import Unit
from showharness.vlm.adapter import load_weights, read_config
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import fingerprint, require_same_base
from showharness.vlm.loading import canonical_name, load_backbone
from showharness.vlm.manifest import WHOLE, Depth, Manifest, locate_adapter, weights_digest
from showharness.vlm.memory import free_bytes, training_bytes
from showharness.vlm.tokens import Tokens

Start = tuple[Path, Manifest] | None
"""The adapter that is continued."""


def train(settings: TrainSettings) -> Manifest:
    """Write a PEFT adapter, its manifest and a report to `settings.out`."""
    start = locate_adapter(settings.from_adapter) if settings.from_adapter else None
    settings = resuming.inherit(settings, *start) if start else settings
    earlier = resuming.earlier_run(settings)
    before = earlier.manifest if isinstance(earlier, Progress) else earlier
    selection = select(settings, start[1] if start else None, before)
    known = before or (start[1] if start else None)
    settings = settings.following(resuming.usual_recipe(settings, known))
    if before:
        resuming.require_same(before, settings, selection, start[0] if start else None)
    if isinstance(earlier, Manifest):
        unknown = "" if earlier.data_digest else " It is too old to tell if its data was edited."
        say(f"The run in {settings.out} has finished already.{unknown}")
        return earlier
    accelerator = _accelerator(settings)
    name, revision = canonical_name(settings.model), known.base_revision if known else None
    backbone = load_backbone(
        name, accelerator.device, settings.picture_size, settings.rank, revision, _depth(settings)
    )
    if known:
        require_same_base(known, name)
    with ExitStack() as stack:
        stack.callback(accelerator.end_training)
        if accelerator.is_main_process:
            stack.enter_context(exclusive(settings.out, "train"))
        learner = _learner(backbone, settings, start)
        manifest = before or _manifest(backbone, settings, selection, start)
        if settings.max_steps != 0:
            return _fit(learner, manifest, settings, selection, accelerator, earlier, stack)
        if accelerator.is_main_process:
            RunFolder(settings.out, settings.overwrite).save_adapter(learner.peft, manifest)
        return manifest


def _fit(
    learner: Learner,
    manifest: Manifest,
    settings: TrainSettings,
    selection: Selection,
    accelerator: Accelerator,
    resumed: Progress | None,
    stack: ExitStack,
) -> Manifest:
    tell = say if accelerator.is_main_process else lambda _: None
    tell(str(selection))
    if len(selection.survey.sizes) > 1:
        tell(f"Step sizes are mixed. The adapter will run at {100 * manifest.step_m:g} cm.")
    if not selection.has_table_heights:
        tell("The prompt has no height, as episodes were imported without --table-height.")
    if settings.from_adapter:
        tell(resuming.inherited(settings))
    elif settings.recipe == "small":
        tell("The small recipe keeps only the model's first layers. --recipe paper keeps all.")
    tokens = Tokens(learner.backbone.processor.tokenizer, manifest.prompt)
    training, validation = encode(learner.backbone, tokens, settings, selection, accelerator, stack)
    size, total = settings.plan(len(training))
    budget = _budget(learner, settings, training, math.ceil(size / accelerator.num_processes))
    digest, planned = training.digest.hexdigest(), {"planned_steps": math.ceil(total / size)}
    manifest = manifest.model_copy(update={"training": manifest.training | planned})
    progress = resumed or Progress(manifest=manifest, samples=digest, budget=budget)
    if progress.samples != digest:
        raise resuming.other_data(settings)
    if len(set(gather_object([(progress.step, digest)]))) > 1:
        raise ShowHarnessError(
            "The processes see different data or checkpoints. Share the folders."
        )
    if resumed and not (settings.micro_batch or settings.gradient_checkpointing):
        budget = resumed.budget  # other parts would round, and drop out, differently
    stepper = Stepper(learner, accelerator, budget, muon=settings.optimiser == "muon")
    folder = RunFolder(settings.out, settings.overwrite)
    if resumed:
        folder.restore(stepper.state())
    where = f"{accelerator.num_processes} x " * (accelerator.num_processes > 1)
    tell(f"Fitting {learner.size:,} weights on {where}{accelerator.device.type}, {budget}.")
    flags = {name: str(value) for name, value in manifest.settings.items()}
    accelerator.init_trackers("showharness", flags, {"wandb": {"dir": accelerator.project_dir}})
    Loop(settings, accelerator, stepper, training, validation, folder, progress).run()
    if accelerator.is_main_process:
        folder.save_checkpoint(stepper, progress)  # until the report is written too
        counts = confusion(learner, tokens, validation if len(validation) else training)
        folder.publish(lambda staging: write_report(staging, progress, counts))
        (settings.out / CHECKPOINT).unlink()
    return progress.described()


def _accelerator(settings: TrainSettings) -> Accelerator:
    for tracker in settings.trackers:  # accelerate would go on without it
        if not find_spec(tracker):
            raise ShowHarnessError(f"{tracker} is not installed. Run: pip install {tracker}")
    return Accelerator(
        cpu=not torch.cuda.is_available(),
        log_with=list(settings.trackers) or None,
        project_dir=settings.out / "logs",
    )


def _depth(settings: TrainSettings) -> Depth:
    return Depth(vision=settings.vision_layers or 0, language=settings.language_layers or 0)


def _learner(backbone: Backbone, settings: TrainSettings, start: Start) -> Learner:
    set_seed(settings.seed)
    config = lora_config(backbone, settings.rank, settings.dropout)
    if start:
        config.lora_alpha = read_config(start[0]).lora_alpha
    learner = Learner(backbone, config)
    if _depth(settings) != WHOLE:
        learner.refuse_deeper_models()
    if start:
        load_weights(backbone, learner.peft, *start)
    return learner


def _manifest(
    backbone: Backbone, settings: TrainSettings, selection: Selection, start: Start
) -> Manifest:
    if start:
        spellings = {unit: unit.value for unit in Unit} | start[1].prompt.spellings
        spec = start[1].prompt.model_copy(update={"spellings": spellings})
    elif settings.prompt == "compact":
        spec = backbone.compact_spec(selection.setup, settings.picture_size, settings.history)
    else:
        shape = settings.picture_size, settings.history, settings.conventions
        spec = backbone.prompt_spec(selection.setup, *shape)
    if settings.position and not start:
        spec = spec.with_position(compact=settings.prompt == "compact")
    if not selection.has_table_heights:
        spec = spec.without_height()
    return Manifest(
        base_model=(model := canonical_name(settings.model)),
        base_fingerprint=fingerprint(model),
        base_revision=backbone.revision,
        depth=_depth(settings),
        parent=weights_digest(start[0]) if start else None,
        arms=selection.setup.arms,
        prompt=spec,
        training={"steps": 0},
        settings=settings.record(),
        **selection.manifest_fields(spec),
    )


def _budget(learner: Learner, settings: TrainSettings, samples: Samples, share: int) -> Budget:
    if settings.micro_batch:
        return Budget(settings.micro_batch, settings.gradient_checkpointing)
    model, image_token = learner.backbone.model, learner.backbone.image_token
    drawn = [samples.draw(i) for i in range(0, len(samples), math.ceil(len(samples) / 50))]
    shared = min(sample.prompt.ids.index(image_token) for sample in drawn)
    own = max(len(sample.prompt.ids) + len(sample.answer) for sample in drawn) - shared
    free = free_bytes(model.device) - training_bytes(learner.size)
    recompute = settings.gradient_checkpointing
    return fit_budget(model.config, model.dtype, free, share, shared, own, recompute)
