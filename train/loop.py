"""The training loop."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from accelerate import Accelerator
from transformers import get_cosine_schedule_with_warmup

from showharness.errors import ShowHarnessError
from showharness.progress import say, track
from showharness.train.learner import Learner, Score
from showharness.train.samples import Sample, batches
from showharness.train.settings import TrainSettings

WARM_UP = 0.1
MAX_GRADIENT_NORM = 1.0
MAX_VALIDATIONS = 10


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
        steps = settings.max_steps
        if steps is None:
            steps = math.ceil(settings.epochs * len(training) / size)
        schedule = get_cosine_schedule_with_warmup(self._optimiser, int(WARM_UP * steps), steps)
        every = math.ceil(max(len(training) / size, steps / MAX_VALIDATIONS))
        figures: dict[str, float] = {"steps": steps}
        order, numbers = batches(training, size, settings.seed), range(1, steps + 1)
        for step in track(numbers, "Training", lambda: str(self._score())) if main else numbers:
            self._recent.append(self._learn(next(order)))
            schedule.step()
            figures |= {"loss": self._score().loss, "accuracy": self._score().accuracy}
            if validation and (step % every == 0 or step == steps):
                with torch.no_grad():
                    self._model.eval()
                    held = self._run(validation)
                figures |= {"validation_loss": held.loss, "validation_accuracy": held.accuracy}
                if main:
                    say(f"Validation at step {step}: {held}")
        return figures

    def _learn(self, batch: Sequence[Sample]) -> Score:
        self._model.train()
        score = self._run(batch)
        if not math.isfinite(score.loss):
            raise ShowHarnessError("The loss is no longer finite. Try a lower --learning-rate.")
        self._accelerator.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return score

    def _run(self, batch: Sequence[Sample]) -> Score:
        """Score this process's share of a batch, part by part, adding up gradients if enabled."""
        accelerator = self._accelerator
        tokens = sum(len(sample.answer) for sample in batch)
        share = batch[accelerator.process_index :: accelerator.num_processes]
        totals = torch.zeros(2, device=accelerator.device)
        for start in range(0, len(share), self._part_size):
            part, last = share[start : start + self._part_size], start + self._part_size >= len(share)
            with nullcontext() if last else accelerator.no_sync(self._model):
                loss, right = self._model([s.prompt() for s in part], [s.answer for s in part])
                if torch.is_grad_enabled():  # processes' gradients are averaged, not added
                    accelerator.backward(loss * accelerator.num_processes / tokens)
            totals += torch.stack([loss.detach(), right])
        loss, right = accelerator.reduce(totals, "sum").tolist()
        return Score(loss / tokens, right / len(batch))

    def _score(self) -> Score:
        """The mean of the last few steps."""
        return Score(*np.mean([(s.loss, s.accuracy) for s in self._recent], axis=0).tolist())
