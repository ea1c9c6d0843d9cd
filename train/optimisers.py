"""From a gradient to a step."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

MOMENTUM = 0.9
ITERATIONS, POLYNOMIAL = 5, (3.4445, -4.775, 2.0315)
"""Keller Jordan's Newton-Schulz iteration, which brings singular values to between 0.7 and 1.2."""
ADAMW_RMS = 0.2
"""The size of AdamW's usual step, which Muon's is scaled to, so that learning rates compare."""


class Optimiser(Protocol):
    state: dict[str, Tensor]
    """The live tensors: copy into them to restore."""

    def step(self, learning_rate: float) -> None: ...


class AdamW:
    def __init__(self, weights: Tensor) -> None:
        self._adamw = torch.optim.AdamW([weights], weight_decay=0, fused=True)
        self._adamw.state[weights] = self.state = {
            "step": weights.new_zeros(()),
            "exp_avg": torch.zeros_like(weights),
            "exp_avg_sq": torch.zeros_like(weights),
        }

    def step(self, learning_rate: float) -> None:
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._adamw.step()


class Muon:
    """Moves each matrix as far in the gradient's faint directions as in its strong ones.

    torch's own always multiplies in bfloat16, which most CPUs do not have.
    """

    def __init__(self, matrices: Sequence[Tensor], precision: torch.dtype) -> None:
        self._matrices, self._precision = matrices, precision
        self.state = {f"momentum.{i}": torch.zeros_like(m) for i, m in enumerate(matrices)}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for matrix, momentum in zip(self._matrices, self.state.values(), strict=True):
            assert matrix.grad is not None
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            size = learning_rate * ADAMW_RMS * max(matrix.shape) ** 0.5
            matrix.sub_(_orthogonalised(ahead.to(self._precision)), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    (a, b, c), matrix = POLYNOMIAL, matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
