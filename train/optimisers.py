"""The two optimisers, AdamW and Muon, and the schedule of the learning rate."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

WARM_UP_SHARE = 0.1
"""The share of the steps in which the learning rate rises to its peak."""
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
"""Keller Jordan's coefficients, which bring singular values to between 0.7 and 1.2."""
ADAMW_UPDATE_RMS = 0.2
"""The usual root mean square of AdamW's update.

Muon's update is scaled to this size, so that a learning rate means the same for both optimisers.
"""


def scheduled_learning_rate(peak: float, step: int, total_steps: int) -> float:
    """Return the learning rate of a step (counted from 0): linear warm-up, then cosine decay."""
    warm_up = int(WARM_UP_SHARE * total_steps)
    if step < warm_up:
        return peak * step / warm_up
    return peak * (1 + math.cos(math.pi * (step - warm_up) / (total_steps - warm_up))) / 2


class Optimiser(Protocol):
    """What the trainer needs of an optimiser."""

    state: dict[str, Tensor]
    """The tensors that a checkpoint stores. To restore them, copy into them."""

    def step(self, learning_rate: float) -> None:
        """Update the weights from their gradients."""


class AdamW:
    """torch's AdamW without weight decay, on one flat vector of weights."""

    def __init__(self, weights: Tensor) -> None:
        self._adamw = torch.optim.AdamW([weights], weight_decay=0, fused=True)
        # torch would create these in the first step, but a checkpoint is restored before that.
        self._adamw.state[weights] = self.state = {
            "step": weights.new_zeros(()),
            "exp_avg": torch.zeros_like(weights),
            "exp_avg_sq": torch.zeros_like(weights),
        }

    def step(self, learning_rate: float) -> None:
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._adamw.step()


class Muon:
    """Muon: momentum SGD whose update is orthogonalised by Newton-Schulz iteration.

    torch's own Muon always multiplies in bfloat16, which most CPUs do not support. This class
    multiplies in the dtype `precision`.
    """

    def __init__(self, matrices: Sequence[Tensor], precision: torch.dtype) -> None:
        self._matrices = matrices
        self._precision = precision
        self.state = {
            f"momentum.{index}": torch.zeros_like(matrix) for index, matrix in enumerate(matrices)
        }

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for matrix, momentum in zip(self._matrices, self.state.values(), strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - MUON_MOMENTUM)
            update = matrix.grad.lerp(momentum, MUON_MOMENTUM)  # Nesterov momentum
            scale = learning_rate * ADAMW_UPDATE_RMS * max(matrix.shape) ** 0.5
            matrix.sub_(_orthogonalise(update.to(self._precision)), alpha=scale)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Return the matrix with the same singular vectors, and singular values near 1."""
    rows, columns = matrix.shape
    if rows > columns:  # the transpose has the smaller Gram matrix
        return _orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        # X becomes a X + (b G + c G G) X, where G = X X^T.
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=a)
    return matrix
