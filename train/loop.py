"""The training loop."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice

import numpy as np
import torch
from accelerate import Accelerator

from showharness.errors import ShowHarnessError
from showharness.exits import uninterrupted
from showharness.progress import say, track
from showharness.train.checkpoints import BEST, Progress, RunFolder
from showharness.train.learner import Sample
from showharness.train.order import ahead, batches
from showharness.train.samples import Samples
from showharness.train.settings import TrainSettings
from showharness.train.stepper import Score, Stepper

WARM_UP = 0.1
MAX_VALIDATIONS = 10


class Diverged(ShowHarnessError):
    """The weights are past saving."""


def learning_rate(peak: float, taken: int, steps: int) -> float:
    """A linear warm-up, and then half a cosine."""
    if taken < (warm := int(WARM_UP * steps)):
        return peak * taken / warm
    return peak * (1 + math.cos(math.pi * (taken - warm) / (steps - warm))) / 2


@dataclass
class Loop:
    """Every process holds the same weights, so the main one saves without asking the others."""

    settings: TrainSettings
    accelerator: Accelerator
    stepper: Stepper
    training: Samples
    validation: Samples
    folder: RunFolder
    progress: Progress
    _saved_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._size, self._total = self.settings.plan(len(self.training))
        self._steps = math.ceil(self._total / self._size)
        self._every = math.ceil(max(len(self.training) / self._size, self._steps / MAX_VALIDATIONS))

    def run(self) -> None:
        try:
            self._fit()
        except Diverged:
            raise
        except BaseException:
            if self.progress.step and self.accelerator.is_main_process:
                self._save()
                say(f"Saved step {self.progress.step:,}. Add --resume to go on from there.")
            raise

    def _fit(self) -> None:
        shares, steps = ahead(self._draw, self._batches()), range(self.progress.step, self._steps)
        self._validate_if_due()
        for step in self._shown(steps):
            torch.manual_seed(self._dice(step, self.accelerator.process_index).integers(2**63))
            score = self._finite(self.stepper.differentiate(next(shares)))
            if step and time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds:
                self._save()  # only now are these weights known to be good
            rate = learning_rate(self.settings.learning_rate, step, self._steps)
            with uninterrupted():
                self.stepper.update(rate)
                self.progress.history.append(score)
            self.accelerator.log(asdict(score) | {"learning_rate": rate}, step + 1)
            self._validate_if_due()

    def _batches(self) -> Iterator[tuple[int, list[int]]]:
        """Those still to come. The last ends where the last epoch does."""
        seed, share = self.settings.seed, self.settings.intervention_share
        order = enumerate(batches(self.training.is_correction, self._size, seed, share))
        for step, batch in islice(order, self.progress.step, self._steps):
            yield step, batch[: self._total - step * self._size]

    def _draw(self, numbered: tuple[int, list[int]]) -> list[Sample]:
        step, batch = numbered
        mine = self._share(len(batch))
        return [self.training.draw(batch[i], self._dice(step, i, 1)) for i in mine]

    def _validate_if_due(self) -> None:
        step, progress = self.progress.step, self.progress
        due = step and (step % self._every == 0 or step == self._steps)
        if not (due and len(self.validation)) or step in progress.validations:
            return
        mine = map(self.validation.draw, self._share(len(self.validation)))
        score = self._finite(self.stepper.score(mine))
        if self.folder.replacing:  # `best` alone must not take the place of an adapter
            self._save()
        with uninterrupted():
            progress.validations[step] = score
            if progress.best_step == step and self.accelerator.is_main_process:
                self.folder.save_adapter(self.stepper.learner.peft, progress.described(), BEST)
        self.accelerator.log({f"validation_{k}": v for k, v in asdict(score).items()}, step)
        if self.accelerator.is_main_process:
            say(f"Validation at step {step}: {score}")

    def _finite(self, score: Score) -> Score:
        if not math.isfinite(score.loss):
            raise Diverged(
                f"The loss is no longer finite after step {self.progress.step:,}. The last good "
                f"checkpoint, if there was one, stays in {self.folder.out}. Try a lower "
                "--learning-rate."
            )
        return score

    def _save(self) -> None:
        if self.accelerator.is_main_process:
            with uninterrupted():
                self.progress.budget = self.stepper.budget
                self.folder.save_checkpoint(self.stepper, self.progress)
        self._saved_at = time.monotonic()

    def _share(self, count: int) -> range:
        return range(self.accelerator.process_index, count, self.accelerator.num_processes)

    def _dice(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *place])

    def _shown(self, steps: range) -> Iterator[int]:
        if not self.accelerator.is_main_process:
            return iter(steps)
        return track(steps, "Training", lambda: str(self.progress.lately()), steps.start)
