"""What the training loop works with: its batches, its validation and its checkpoints.

A *checkpoint* is the saved state of an unfinished run, which --resume continues from.
"""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from showharness.errors import ShowHarnessError, describe_os_error
from showharness.progress import print_status, track_progress
from showharness.signals import defer_signals
from showharness.train.checkpoints import BEST_FOLDER, RunFolder, TrainState
from showharness.train.config import TrainConfig
from showharness.train.inputs.order import prefetch, shuffled_batches
from showharness.train.inputs.samples import SampleStore
from showharness.train.lora_model import LoraModel, TrainingSample
from showharness.train.provenance import ProvenanceClock
from showharness.train.repeating import train_file_text
from showharness.train.resuming import changed_data_error
from showharness.train.step import OptimiserStepper, TrainScore
from showharness.train.step_memory import MemoryPlan, choose_memory_plan
from showharness.vlm.manifest import Manifest

MAX_VALIDATIONS = 10
"""The most validations in a run. A run validates after each epoch, if this limit allows it."""
EARLY_SHARE = 0.4
"""The early part of a run, in which a model learns which object the instruction names.

It uses no augmented pictures, because a model could learn their random backgrounds by heart
instead. After it, the extra draws of `inputs/hindsight.py` are reduced, so that the model also
learns the other steps well.
"""


class NonFiniteLossError(ShowHarnessError):
    """Training diverged, so the weights must not be saved."""


class CheckpointError(ShowHarnessError):
    """A checkpoint could not be saved in the output folder."""


class TrainingRun:
    """One process's part in a training run, from its start or from a checkpoint.

    Every process holds the same weights, so the main process can save them by itself. All
    randomness follows from the seed and the step's number, so a resumed run ends with the same
    weights as a run that was never stopped.
    """

    def __init__(
        self,
        config: TrainConfig,
        accelerator: Accelerator,
        model: LoraModel,
        training: SampleStore,
        validation: SampleStore,
        manifest: Manifest,
        checkpoint: TrainState | None,
        clock: ProvenanceClock,
    ) -> None:
        self.config = config
        self.accelerator = accelerator
        self.folder = RunFolder(config.out, config.overwrite)
        self._clock = clock
        self._training = training
        self._validation = validation

        self._batch_size = min(config.batch_size, len(training))
        if config.max_steps:
            self._total_samples = config.max_steps * self._batch_size
        else:
            self._total_samples = config.epochs * len(training)
        self.total_steps = math.ceil(self._total_samples / self._batch_size)
        self._early_steps = math.ceil(EARLY_SHARE * self.total_steps)
        steps_per_epoch = len(training) / self._batch_size
        self._validate_every = math.ceil(max(steps_per_epoch, self.total_steps / MAX_VALIDATIONS))

        if checkpoint and not (config.micro_batch or config.gradient_checkpointing):
            plan = checkpoint.budget  # other micro-batches would change rounding and dropout
        else:
            per_process = math.ceil(self._batch_size / accelerator.num_processes)
            plan = choose_memory_plan(model, config, training, per_process)
        self.state = checkpoint or self._new_state(manifest, plan)
        if self.state.samples != training.digest.hexdigest():
            raise changed_data_error(config.out)
        self.stepper = OptimiserStepper(model, accelerator, plan, config.optimiser)
        if checkpoint:
            self.folder.restore(self.stepper.state())
        self._saved_at = time.monotonic()

        devices = accelerator.device.type
        if accelerator.num_processes > 1:
            devices = f"{accelerator.num_processes} x {devices}"
        self._say(f"Fitting {model.trainable_count:,} weights on {devices}, {plan}.")

    def remaining_steps(self) -> Iterator[int]:
        """Yield the numbers of the steps still to take, from 0, and show a progress bar."""
        steps = range(self.state.step, self.total_steps)
        if not self.accelerator.is_main_process:
            return iter(steps)
        return track_progress(
            steps, "Training", lambda: str(self.state.recent_score()), steps.start
        )

    def remaining_batches(self) -> Iterator[list[TrainingSample]]:
        """Yield this process's share of each batch still to come. A thread reads ahead."""
        repeats = np.array(self._training.repeats)
        early, late = (
            shuffled_batches(
                self._training.is_correction,
                self._batch_size,
                self.config.seed,
                self.config.intervention_share,
                draws,
            )
            for draws in (repeats, np.ceil(np.sqrt(repeats)).astype(int))
        )
        batches = chain(islice(early, self._early_steps), islice(late, self._early_steps, None))
        remaining = islice(enumerate(batches), self.state.step, self.total_steps)
        return prefetch(lambda numbered: self._read_batch(*numbered), remaining)

    def seed_dropout(self, step: int) -> None:
        """Seed torch for this step and this process."""
        rng = self._rng(step, self.accelerator.process_index)
        torch.manual_seed(rng.integers(2**63))

    def require_finite(self, score: TrainScore) -> None:
        """Stop the run if the loss is infinite or not a number."""
        if not math.isfinite(score.loss):
            raise NonFiniteLossError(
                f"The loss is no longer finite after step {self.state.step:,}. The last good "
                f"checkpoint, if there was one, stays in {self.folder.out}. Try a lower "
                "--learning-rate."
            )

    def is_validation_due(self, step: int) -> bool:
        """Return whether the run has yet to validate the weights that it has after `step` steps."""
        is_due = step > 0 and (step % self._validate_every == 0 or step == self.total_steps)
        return is_due and len(self._validation) > 0 and step not in self.state.validations

    def validate_if_due(self) -> None:
        """Score the validation samples if it is time to, and save the adapter if it is the best."""
        step = self.state.step
        if not self.is_validation_due(step):
            return
        samples = map(self._validation.read, self._process_share(len(self._validation)))
        score = self.stepper.evaluate(samples)
        self.require_finite(score)
        if self.folder.replacing:
            # With --overwrite, the first write deletes the old adapter. So that write must save a
            # new adapter in the output folder itself, and not only in its `best` subfolder.
            self.save()
        with defer_signals():
            self.state.validations[step] = score
            if self.state.best_step == step and self.accelerator.is_main_process:
                manifest = self._clock.stamp(self.state.current_manifest())
                self.folder.save_adapter(self.stepper.model.peft, manifest, BEST_FOLDER)
        figures = {f"validation_{name}": value for name, value in asdict(score).items()}
        self.accelerator.log(figures, step)
        self._say(f"Validation at step {step}: {score}")

    def save_if_due(self) -> None:
        """Save a checkpoint if --checkpoint-seconds have passed since the last one."""
        elapsed = time.monotonic() - self._saved_at
        if self.state.step > 0 and elapsed >= self.config.checkpoint_seconds:
            self.save()

    def save(self) -> None:
        """Save a checkpoint. If the output folder fails, the work is saved in another."""
        if self.accelerator.is_main_process:
            with defer_signals():
                self.state.budget = self.stepper.memory_plan
                self.state.manifest = self._clock.stamp(self.state.manifest)
                try:
                    self._save_in(self.folder)
                except (OSError, ShowHarnessError) as failure:
                    raise self._save_elsewhere(failure) from failure
        self._saved_at = time.monotonic()

    @contextmanager
    def save_on_error(self) -> Iterator[None]:
        """Save a checkpoint if the block ends with Ctrl-C or an error, unless training diverged."""
        try:
            yield
        except (NonFiniteLossError, CheckpointError):
            raise
        except BaseException:
            if self.state.step > 0:
                self.save()
                self._say(f"Saved step {self.state.step:,}. Add --resume to continue from there.")
            raise

    def _new_state(self, manifest: Manifest, plan: MemoryPlan) -> TrainState:
        figures = manifest.training | {"planned_steps": self.total_steps}
        return TrainState(
            manifest=manifest.model_copy(update={"training": figures}),
            samples=self._training.digest.hexdigest(),
            budget=plan,
        )

    def _read_batch(self, step: int, indices: list[int]) -> list[TrainingSample]:
        # The last batch is cut short, so that the run ends where its last epoch ends.
        indices = indices[: self._total_samples - step * self._batch_size]
        augment = step >= self._early_steps
        # The extra 1 keeps these generators apart from those of `seed_dropout`.
        return [
            self._training.read(indices[position], self._rng(step, position, 1), augment)
            for position in self._process_share(len(indices))
        ]

    def _process_share(self, count: int) -> range:
        """Return the positions, among `count` samples, that this process works on."""
        return range(self.accelerator.process_index, count, self.accelerator.num_processes)

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, *key])

    def _save_in(self, folder: RunFolder) -> None:
        run_file = train_file_text(self.config, self.state.manifest, self.state.budget)
        folder.save_checkpoint(self.stepper, self.state, run_file)

    def _save_elsewhere(self, failure: Exception) -> ShowHarnessError:
        """Save the run in a temporary folder, and return an error that says how to go on."""
        cause = describe_os_error(failure) if isinstance(failure, OSError) else str(failure)
        advice = "When that is mended, add --resume to continue from the last checkpoint."
        with suppress(OSError, ShowHarnessError):
            folder = Path(tempfile.mkdtemp(prefix="showharness-rescued-"))
            self._save_in(RunFolder(folder, replacing=False))
            advice = (
                f"Step {self.state.step:,} was saved in {folder} instead. Move that folder to a "
                "safe place, and continue with it as --out and with --resume."
            )
        return CheckpointError(f"{cause} {advice}")

    def _say(self, text: str) -> None:
        if self.accelerator.is_main_process:
            print_status(text)
