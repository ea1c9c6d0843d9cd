"""The training loop."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from accelerate import Accelerator
from transformers import get_cosine_schedule_with_warmup

from showharness.errors import ShowHarnessError
from showharness.progress import say, track
from showharness.train.learner import Learner
from showharness.train.samples import Sample, batches
from showharness.train.settings import TrainSettings

WARM_UP = 0.1
MAX_GRADIENT_NORM = 1.0
MAX_VALIDATIONS = 10


@dataclass(frozen=True)
class Score:
    loss: float
    """Per answer token."""
    accuracy: float
    """The share of steps whose whole action is right."""

    def __str__(self) -> str:
        return f"loss {self.loss:.3f}  accuracy {self.accuracy:.0%}"


class Loop:
    """Fits a learner, putting at most `part_size` samples through it at once."""

    def __init__(
        self, learner: Learner, settings: TrainSettings, accelerator: Accelerator, part_size: int
    ) -> None:
        self._settings, self._accelerator, self._part_size = settings, accelerator, part_size
        self._weights = learner.trainable()
        adamw = torch.optim.AdamW(self._weights, settings.learning_rate, weight_decay=0, fused=True)
        self._model, self._optimiser = accelerator.prepare(learner, adamw)
        self._recent: deque[Score] = deque(maxlen=20)

    def fit(self, training: Sequence[Sample], validation: Sequence[Sample]) -> dict[str, float]:
        settings, main = self._settings, self._accelerator.is_main_process
        size = max(min(settings.batch_size, len(training)), self._accelerator.num_processes)
        steps = settings.max_steps or math.ceil(settings.epochs * len(training) / size)
        schedule = get_cosine_schedule_with_warmup(self._optimiser, int(WARM_UP * steps), steps)
        every = math.ceil(max(len(training) / size, steps / MAX_VALIDATIONS))
        order = batches(training, size, settings.seed, settings.intervention_share)
        numbers = range(1, steps + 1)
        figures: dict[str, float] = {"steps": steps}
        for step in track(numbers, "Training", lambda: str(self._lately())) if main else numbers:
            self._learn(next(order))
            schedule.step()
            if validation and (step % every == 0 or step == steps):
                held = self._validate(validation)
                figures |= {"validation_loss": held.loss, "validation_accuracy": held.accuracy}
                if main:
                    say(f"Validation at step {step}: {held}")
        return figures | {"loss": self._lately().loss, "accuracy": self._lately().accuracy}

    def _learn(self, batch: Sequence[Sample]) -> None:
        self._model.train()
        score = self._run(batch)
        if not math.isfinite(score.loss):
            raise ShowHarnessError("The loss is no longer finite. Try a lower --learning-rate.")
        self._accelerator.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._recent.append(score)

    @torch.no_grad()
    def _validate(self, samples: Sequence[Sample]) -> Score:
        self._model.eval()
        return self._run(samples)

    def _run(self, batch: Sequence[Sample]) -> Score:
        """Score this process's share of a batch, part by part, adding up gradients if enabled."""
        accelerator, size = self._accelerator, self._part_size
        tokens = sum(len(sample.answer) for sample in batch)
        share = batch[accelerator.process_index :: accelerator.num_processes]
        parts = [share[start : start + size] for start in range(0, len(share), size)]
        totals = torch.zeros(2, device=accelerator.device)
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._model):
                loss, right = self._model([s.prompt() for s in part], [s.answer for s in part])
                if torch.is_grad_enabled():  # processes' gradients are averaged, not added
                    accelerator.backward(loss * accelerator.num_processes / tokens)
            totals += torch.stack([loss.detach(), right])
        loss, right = accelerator.reduce(totals, "sum").tolist()
        return Score(loss / tokens, right / len(batch))

    def _lately(self) -> Score:
        """The mean of the last few steps."""
        return Score(*np.mean([(s.loss, s.accuracy) for s in self._recent], axis=0).tolist())
