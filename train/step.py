"""One optimiser step, with its gradient summed over micro-batches and processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from accelerate import Accelerator
from torch import Tensor

from showharness.train.lora_model import LoraModel, TrainingSample
from showharness.train.optimisers import AdamW, Muon, Optimiser
from showharness.train.settings import OptimiserName
from showharness.train.step_memory import MemoryPlan

MAX_GRADIENT_NORM = 1.0

# The indices into a tensor of totals. The totals share one tensor, so that one call sums them all
# over the processes.
LOSS, RIGHT_ANSWERS, TOKEN_COUNT, SAMPLE_COUNT = range(4)


@dataclass(frozen=True)
class TrainScore:
    """How well the model answers some samples."""

    loss: float
    """The cross-entropy per answer token."""
    accuracy: float
    """The share of samples whose whole answer is right."""

    def __str__(self) -> str:
        return f"loss {self.loss:.3f}  accuracy {self.accuracy:.0%}"


class OptimiserStepper:
    """Computes the gradient of a batch, and updates LoRA's weights with it.

    It turns LoRA's matrices into views of one flat vector, `weights`, and their gradients into
    views of `gradient`. Summing over processes, clipping and AdamW are then one call each.
    """

    def __init__(
        self,
        model: LoraModel,
        accelerator: Accelerator,
        memory_plan: MemoryPlan,
        optimiser: OptimiserName = "adamw",
    ) -> None:
        self.model = model
        self.memory_plan = memory_plan
        self._accelerator = accelerator

        matrices = model.trainable_parameters()
        self.weights = torch.cat([matrix.detach().flatten() for matrix in matrices])
        self.gradient = self.weights.grad = torch.zeros_like(self.weights)
        sizes = [matrix.numel() for matrix in matrices]
        views = zip(matrices, self.weights.split(sizes), self.gradient.split(sizes), strict=True)
        for matrix, weights, gradient in views:
            matrix.data = weights.view_as(matrix)
            matrix.grad = gradient.view_as(matrix)

        self._optimiser: Optimiser
        if optimiser == "muon":
            self._optimiser = Muon(matrices, model.backbone.model.dtype)
        else:
            self._optimiser = AdamW(self.weights)

    def state(self) -> dict[str, Tensor]:
        """Return every tensor that training changes. To restore them, copy into them."""
        return {"weights": self.weights, **self._optimiser.state}

    def compute_gradient(self, samples: Sequence[TrainingSample]) -> TrainScore:
        """Store the whole batch's gradient in `gradient`, and return the whole batch's score.

        If memory runs out, this shrinks `memory_plan` and tries again.

        Args:
            samples: This process's share of the batch. Every process must call this method, even
                if its share is empty.
        """
        self.model.train()
        while True:
            self.gradient.zero_()
            try:
                totals = self._run_micro_batches(samples)
                break
            except torch.OutOfMemoryError:
                self.memory_plan = self.memory_plan.shrink()
        totals = self._accelerator.reduce(totals, "sum")
        if self._accelerator.num_processes > 1:
            self.gradient.copy_(self._accelerator.reduce(self.gradient, "sum"))
        self.gradient.div_(totals[TOKEN_COUNT])
        # This adds NaN if the gradient is not finite, so the caller has only the loss to check.
        totals[LOSS] += 0 * self.gradient.sum()
        return _mean_score(totals)

    def update(self, learning_rate: float) -> None:
        """Clip the gradient, and let the optimiser change the weights."""
        torch.nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self._optimiser.step(learning_rate)

    @torch.no_grad()
    def evaluate(self, samples: Iterable[TrainingSample]) -> TrainScore:
        """Return the score, without dropout, of the samples of all processes together."""
        self.model.eval()
        totals = self._run_micro_batches(samples)
        return _mean_score(self._accelerator.reduce(totals, "sum"))

    def _run_micro_batches(self, samples: Iterable[TrainingSample]) -> Tensor:
        """Return the samples' totals. If gradients are enabled, also add to `gradient`."""
        needs_gradient = torch.is_grad_enabled()
        recompute = self.memory_plan.recompute and needs_gradient
        self.model.backbone.set_gradient_checkpointing(recompute)
        remaining = iter(samples)
        totals = self.weights.new_zeros(4)
        while micro_batch := list(islice(remaining, self.memory_plan.part_size)):
            loss, right_answers, auxiliary_loss = self.model(micro_batch)
            if needs_gradient:
                (loss + auxiliary_loss).backward()
            totals[LOSS] += loss.detach()
            totals[RIGHT_ANSWERS] += right_answers
            totals[TOKEN_COUNT] += sum(len(sample.answer) for sample in micro_batch)
            totals[SAMPLE_COUNT] += len(micro_batch)
        return totals


def _mean_score(totals: Tensor) -> TrainScore:
    loss, right_answers, token_count, sample_count = totals.tolist()
    return TrainScore(loss / token_count, right_answers / sample_count)
