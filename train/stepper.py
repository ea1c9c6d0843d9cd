"""One optimiser step, in as many parts and processes as it takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from accelerate import Accelerator
from torch import Tensor

from showharness.train.budget import Budget
from showharness.train.learner import Learner, Sample
from showharness.train.optimisers import AdamW, Muon, Optimiser

MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Score:
    loss: float
    """Per answer token."""
    accuracy: float
    """The share of steps whose whole action is right."""

    def __str__(self) -> str:
        return f"loss {self.loss:.3f}  accuracy {self.accuracy:.0%}"


class Stepper:
    """LoRA's weights are views of one vector, so summing, clipping and AdamW are one call each."""

    def __init__(
        self, learner: Learner, accelerator: Accelerator, budget: Budget, muon: bool = False
    ) -> None:
        self.learner, self.budget, self._accelerator = learner, budget, accelerator
        layers = learner.trainable()
        self.weights = torch.cat([layer.detach().flatten() for layer in layers])
        self.gradient = self.weights.grad = torch.zeros_like(self.weights)
        sizes = [layer.numel() for layer in layers]
        views = zip(self.weights.split(sizes), self.gradient.split(sizes), strict=True)
        for layer, (weight, gradient) in zip(layers, views, strict=True):
            layer.data, layer.grad = weight.view_as(layer), gradient.view_as(layer)
        precision = learner.backbone.model.dtype
        self._optimiser: Optimiser = Muon(layers, precision) if muon else AdamW(self.weights)

    def state(self) -> dict[str, Tensor]:
        """All that training changes. These are the live tensors: copy into them to restore."""
        return {"weights": self.weights, **self._optimiser.state}

    def differentiate(self, share: Sequence[Sample]) -> Score:
        """Set `gradient` to that of the whole batch, given this process's share, even if empty."""
        self.learner.train()
        while True:
            self.gradient.zero_()
            try:
                totals = self._add_up(share)
                break
            except torch.OutOfMemoryError:
                self.budget = self.budget.smaller()
        totals = self._accelerator.reduce(totals, "sum")
        if self._accelerator.num_processes > 1:
            self.gradient.copy_(self._accelerator.reduce(self.gradient, "sum"))
        self.gradient.div_(totals[2])
        totals[0] += 0 * self.gradient.sum()  # a gradient that is not finite spoils the loss too
        return _score(totals)

    def update(self, learning_rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self._optimiser.step(learning_rate)

    @torch.no_grad()
    def score(self, share: Iterable[Sample]) -> Score:
        self.learner.eval()
        return _score(self._accelerator.reduce(self._add_up(share), "sum"))

    def _add_up(self, share: Iterable[Sample]) -> Tensor:
        """The loss, right answers, tokens and samples. Gradients accumulate, if enabled."""
        samples, totals = iter(share), self.weights.new_zeros(4)
        self.learner.fast.decoder.recompute = self.budget.recompute and torch.is_grad_enabled()
        while part := list(islice(samples, self.budget.part_size)):
            loss, right = self.learner(part)
            if torch.is_grad_enabled():
                loss.backward()
            totals[:2] += torch.stack([loss.detach(), right])
            totals[2] += sum(len(sample.answer) for sample in part)
            totals[3] += len(part)
        return totals


def _score(totals: Tensor) -> Score:
    loss, right, tokens, samples = totals.tolist()
    return Score(loss / tokens, right / samples)
