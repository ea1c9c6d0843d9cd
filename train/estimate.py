"""Estimates what a run will take, by timing a little of each of its stages. It trains nothing."""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch
from accelerate import Accelerator

from showharness.errors import ShowHarnessError
from showharness.train.base_model import load_base_model
from showharness.train.checkpoints import BEST_FOLDER, RunFolder
from showharness.train.config import read_parent, resolve_settings
from showharness.train.inputs.encoding_estimate import EncodingEstimate, estimate_encoding
from showharness.train.inputs.feature_cache import cache_folder
from showharness.train.inputs.samples import SampleStore
from showharness.train.inputs.selection import select_episodes
from showharness.train.launch_settings import start_accelerator, use_threads
from showharness.train.new_manifest import create_manifest
from showharness.train.provenance import ProvenanceClock
from showharness.train.repeating import warn_of_changed_data
from showharness.train.report import confusion_indices, count_choices, write_report
from showharness.train.resuming import find_earlier_run, require_same_run
from showharness.train.settings import TrainSettings
from showharness.train.trainer import add_lora
from showharness.train.training_run import TrainingRun
from showharness.vlm.tokens import PromptTokenizer

MIN_TIMED_STEPS, MAX_TIMED_STEPS = 2, 20
STEP_TIMING_SECONDS = 5
"""Between those two limits, steps are timed until this time has passed."""
TIMED_REPORT_SAMPLES = 16


@dataclass(frozen=True)
class TrainingEstimate:
    """What a run will take. With --resume, it is what remains of the run."""

    steps: int
    minutes: float
    minutes_by_stage: dict[str, float]
    memory_gb: float
    """The most memory in use during the timed steps: the GPU's, or else this process's."""
    cache_gb: float
    """The size of the run's encoded pictures, whether or not they are in the cache already."""
    new_cache_gb: float
    pictures_to_encode: int

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {value:.1f}" for name, value in self.minutes_by_stage.items())
        return (
            f"Steps:   {self.steps:,}\n"
            f"Minutes: about {self.minutes:.1f} ({stages})\n"
            f"Memory:  {self.memory_gb:.1f} GB\n"
            f"Cache:   {self.cache_gb:.2f} GB, of which {self.new_cache_gb:.2f} GB are new "
            f"({self.pictures_to_encode:,} pictures to encode)"
        )


def estimate_training(settings: TrainSettings, import_seconds: float = 0) -> TrainingEstimate:
    """Return what `train(settings)` would take. `settings.out` is only read, for `resume`."""
    accelerator = start_accelerator(settings)
    if accelerator.num_processes > 1:
        raise ShowHarnessError("--estimate times one process. Run it with `showharness train`.")
    with use_threads(settings.threads):
        return _time_stages(settings, accelerator, import_seconds)


def _time_stages(
    settings: TrainSettings, accelerator: Accelerator, import_seconds: float
) -> TrainingEstimate:
    """Go through the stages of `trainer._run_stages`."""
    started, cpu_started = time.monotonic(), time.process_time()
    parent = read_parent(settings)
    earlier = find_earlier_run(settings) if settings.resume else None
    parent_manifest = parent.manifest if parent else None
    resumed, checkpoint = (earlier.manifest, earlier.checkpoint) if earlier else (None, None)
    config = resolve_settings(settings, parent, resumed)
    selection = select_episodes(config, parent_manifest, resumed)
    warn_of_changed_data(config, selection.survey.digest.hexdigest())
    if resumed:
        require_same_run(resumed, config, selection, parent)
        if checkpoint is None:
            return _summarise(0, {"loading": 0}, accelerator.device)
    backbone = load_base_model(config, accelerator.device, resumed or parent_manifest)
    model = add_lora(backbone, config, parent)
    manifest = resumed or create_manifest(backbone, config, selection, parent)
    # The CPU's time leaves out the wait for a download, which the real run does not repeat.
    loading = min(time.monotonic() - started, time.process_time() - cpu_started)
    seconds = {"loading": import_seconds + loading}
    if config.max_steps == 0:
        return _summarise(0, seconds, accelerator.device)

    tokens = PromptTokenizer(backbone.processor.tokenizer, manifest.prompt)
    with ExitStack() as stack:
        encoding = stack.enter_context(estimate_encoding(backbone, tokens, config, selection))
        samples = encoding.training, encoding.validation
        clock = ProvenanceClock(backbone, 1, started, resumed)
        run = TrainingRun(config, accelerator, model, *samples, manifest, checkpoint, clock)
        scratch = Path(stack.enter_context(TemporaryDirectory(dir=cache_folder())))
        run.folder = RunFolder(scratch, replacing=False)
        steps = run.total_steps - run.state.step
        validations = sum(map(run.is_validation_due, range(run.state.step, run.total_steps + 1)))
        seconds["encoding"] = encoding.seconds
        seconds["training"] = _training_seconds(run, steps)
        seconds["validation"] = validations * _validation_seconds(run, encoding.validation)
        between_saves = max(config.checkpoint_seconds, seconds["training"] / max(steps, 1), 1e-3)
        seconds["checkpoints"] = (1 + seconds["training"] // between_saves) * _seconds(run.save)
        seconds["report"] = _report_seconds(run, tokens, encoding.validation or encoding.training)
        return _summarise(steps, seconds, accelerator.device, encoding)


def _training_seconds(run: TrainingRun, steps: int) -> float:
    batches = islice(run.remaining_batches(), 1 + MAX_TIMED_STEPS)
    durations: list[float] = []
    last = time.monotonic()
    for batch in batches:
        run.state.history.append(run.stepper.compute_gradient(batch))
        run.stepper.update(learning_rate=0)
        durations.append(time.monotonic() - last)
        last = time.monotonic()
        if len(durations) > MIN_TIMED_STEPS and sum(durations[1:]) > STEP_TIMING_SECONDS:
            break
    # The first step is slower than the others, because kernels are chosen or compiled in it.
    first, *others = durations or [0]
    return first + (steps - 1) * statistics.median(others or [first])


def _validation_seconds(run: TrainingRun, samples: SampleStore) -> float:
    """Return the time of one validation, after which the best adapter is saved."""
    count = min(len(samples), run.stepper.memory_plan.part_size)
    if not count:
        return 0
    scoring = _seconds(lambda: run.stepper.evaluate(map(samples.read, range(count))))
    peft = run.stepper.model.peft
    saving = _seconds(lambda: run.folder.save_adapter(peft, run.state.manifest, BEST_FOLDER))
    return scoring * len(samples) / count + saving


def _report_seconds(run: TrainingRun, tokens: PromptTokenizer, samples: SampleStore) -> float:
    model = run.stepper.model
    started = time.monotonic()
    counts = count_choices(model, tokens, samples, TIMED_REPORT_SAMPLES)
    timed = confusion_indices(samples, TIMED_REPORT_SAMPLES)
    counting = (time.monotonic() - started) * len(confusion_indices(samples)) / len(timed)
    drawing = _seconds(lambda: write_report(run.folder.out, model.backbone, run.state, counts))
    return counting + drawing


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _summarise(
    steps: int,
    seconds: dict[str, float],
    device: torch.device,
    encoding: EncodingEstimate | None = None,
) -> TrainingEstimate:
    return TrainingEstimate(
        steps=steps,
        minutes=sum(seconds.values()) / 60,
        minutes_by_stage={stage: value / 60 for stage, value in seconds.items()},
        memory_gb=_peak_bytes(device) / 1e9,
        cache_gb=encoding.pictures * encoding.bytes_per_picture / 1e9 if encoding else 0,
        new_cache_gb=encoding.missing * encoding.bytes_per_picture / 1e9 if encoding else 0,
        pictures_to_encode=encoding.missing if encoding else 0,
    )


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
