"""Trains a LoRA adapter. `_run_stages` has the stages in order, and the loop is just below it."""

import time
from contextlib import ExitStack
from dataclasses import asdict

from accelerate import Accelerator
from accelerate.utils import set_seed

from showharness.folders import lock_folder
from showharness.progress import print_status
from showharness.signals import defer_signals
from showharness.train.agreement import require_same_inputs, require_same_model
from showharness.train.base_model import load_base_model
from showharness.train.checkpoints import CHECKPOINT, RunFolder
from showharness.train.config import (
    ParentAdapter,
    TrainConfig,
    format_flags,
    read_parent,
    resolve_settings,
)
from showharness.train.inputs.encoding import encode_samples
from showharness.train.inputs.selection import EpisodeSelection, select_episodes
from showharness.train.launch_settings import start_accelerator, use_threads
from showharness.train.lora_model import LoraModel, lora_config
from showharness.train.new_manifest import create_manifest
from showharness.train.optimisers import scheduled_learning_rate
from showharness.train.processes import Processes, join_processes
from showharness.train.provenance import ProvenanceClock
from showharness.train.repeating import train_file_text, warn_of_changed_data
from showharness.train.report import count_choices, write_report
from showharness.train.resuming import find_earlier_run, require_same_run
from showharness.train.settings import TrainSettings
from showharness.train.training_run import TrainingRun
from showharness.vlm.adapter import load_adapter_weights, read_lora_config
from showharness.vlm.backbone import Backbone
from showharness.vlm.manifest import FULL_DEPTH, Manifest
from showharness.vlm.tokens import PromptTokenizer


def train(settings: TrainSettings) -> Manifest:
    """Train an adapter, write it to `settings.out` with a report, and return its manifest."""
    accelerator = start_accelerator(settings)
    with join_processes(accelerator) as processes, use_threads(settings.threads):
        return _run_stages(settings, accelerator, processes)


def _run_stages(
    settings: TrainSettings, accelerator: Accelerator, processes: Processes
) -> Manifest:
    # 1. Resolve the settings, and choose the episodes for training and for validation.
    started = time.monotonic()
    parent = read_parent(settings)
    earlier = find_earlier_run(settings)
    parent_manifest = parent.manifest if parent else None
    resumed = earlier.manifest if earlier else None
    checkpoint = earlier.checkpoint if earlier else None
    config = resolve_settings(settings, parent, resumed)
    selection = select_episodes(config, parent_manifest, resumed)
    require_same_inputs(processes, config, selection, parent, earlier)
    if accelerator.is_main_process:
        warn_of_changed_data(config, selection.survey.digest.hexdigest())
    if resumed:
        require_same_run(resumed, config, selection, parent)
        if checkpoint is None:
            caveat = "" if resumed.data_digest else " It is too old to tell if its data was edited."
            print_status(f"The run in {config.out} has finished already.{caveat}")
            return resumed

    backbone = load_base_model(config, accelerator.device, resumed or parent_manifest)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(lock_folder(config.out, "train"))

        # 2. Add LoRA layers to the frozen base model.
        model = add_lora(backbone, config, parent)
        manifest = resumed or create_manifest(backbone, config, selection, parent)
        require_same_model(processes, model, manifest)
        clock = ProvenanceClock(backbone, processes.count, started, resumed)
        if config.max_steps == 0:
            manifest = clock.stamp(manifest)
            if accelerator.is_main_process:
                folder = RunFolder(config.out, config.overwrite)
                folder.save_adapter(
                    model.peft, manifest, run_file=train_file_text(config, manifest)
                )
            return manifest
        if accelerator.is_main_process:
            _print_summary(config, selection, manifest, parent)

        # 3. Tokenise the prompts, and put each picture through the frozen vision tower once.
        tokens = PromptTokenizer(backbone.processor.tokenizer, manifest.prompt)
        training, validation = stack.enter_context(
            encode_samples(backbone, tokens, config, selection, processes)
        )

        # 4. Train.
        run = TrainingRun(
            config, accelerator, model, training, validation, manifest, checkpoint, clock
        )
        _start_trackers(accelerator, manifest)
        processes.end_preparation()
        with run.save_on_error():
            _training_loop(run)

        # 5. Save the adapter and its report. The checkpoint stays until both are written.
        if accelerator.is_main_process:
            run.save()
            counts = count_choices(model, tokens, validation if len(validation) else training)
            run.folder.publish(lambda staging: write_report(staging, backbone, run.state, counts))
            (config.out / CHECKPOINT).unlink()
        return run.state.current_manifest()


def add_lora(backbone: Backbone, config: TrainConfig, parent: ParentAdapter | None) -> LoraModel:
    """Add the LoRA layers, with new or the parent's weights."""
    set_seed(config.seed)
    lora = lora_config(backbone, config.rank, config.dropout, config.connector == "on")
    if parent:
        lora.lora_alpha = read_lora_config(parent.folder).lora_alpha
    model = LoraModel(backbone, lora)
    if config.depth != FULL_DEPTH:
        model.refuse_deeper_models()
    if parent:
        load_adapter_weights(backbone, model.peft, parent.folder, parent.manifest)
    return model


def _training_loop(run: TrainingRun) -> None:
    """Take the optimiser steps that remain."""
    batches = run.remaining_batches()
    run.validate_if_due()  # a resumed run may have been stopped just before a validation
    for step in run.remaining_steps():
        run.seed_dropout(step)
        score = run.stepper.compute_gradient(next(batches))  # forward and backward passes
        run.require_finite(score)
        run.save_if_due()  # before the update, because only these weights are known to be good

        learning_rate = scheduled_learning_rate(run.config.learning_rate, step, run.total_steps)
        with defer_signals():  # Ctrl-C must not come between the update and its record
            run.stepper.update(learning_rate)
            run.state.history.append(score)

        run.accelerator.log(asdict(score) | {"learning_rate": learning_rate}, step + 1)
        run.validate_if_due()


def _start_trackers(accelerator: Accelerator, manifest: Manifest) -> None:
    flags = {name: str(value) for name, value in manifest.settings.items()}
    accelerator.init_trackers("showharness", flags, {"wandb": {"dir": accelerator.project_dir}})


def _print_summary(
    config: TrainConfig,
    selection: EpisodeSelection,
    manifest: Manifest,
    parent: ParentAdapter | None,
) -> None:
    """Say what will be learnt from, and what the user may not expect."""
    print_status(str(selection))
    if len(selection.survey.step_sizes) > 1:
        print_status(f"Step sizes are mixed. The adapter will run at {100 * manifest.step_m:g} cm.")
    if not selection.has_table_heights:
        print_status(
            "The prompt has no height, because episodes were imported without --table-height."
        )
    if parent:
        inherited = format_flags({name: getattr(config, name) for name in parent.settings})
        print_status(f"Starting from {config.from_adapter}, with its {inherited}.")
    elif config.recipe == "small" and config.depth != FULL_DEPTH:
        print_status(
            "The small recipe keeps only the model's first layers. --recipe paper keeps all."
        )
