"""Two extra training targets for the hidden state from which the model chooses its unit.

The state must also give the offset to each arm's waypoint (see `inputs/hindsight.py`), and the
instruction. An offset says far more about a picture than one unit does. A state that holds the
instruction lets the model find out early that the words decide which object matters.

The targets are read from the state by a fixed projection, so they add no weight to the adapter.
"""

import zlib
from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from showharness.train.inputs.hindsight import Offsets

OFFSET_WEIGHT = 3
OFFSET_SCALE_M = 0.025
"""Offsets count linearly up to about this size, and logarithmically above it."""
CODE_LENGTH = 32
"""The number of values that stand for an instruction."""


class InstructionCodes:
    """Gives each instruction a vector. Instructions that share words have similar vectors."""

    def __init__(self, instructions: Iterable[str]) -> None:
        """Centre and scale the vectors on these instructions, so only differences are learnt."""
        codes = np.array([_sum_of_words(text) for text in sorted(set(instructions))])
        self._mean = codes.mean(axis=0)
        # With a single instruction, there is nothing to tell apart.
        self._spread = (codes - self._mean).std() or np.nan

    def __call__(self, instruction: str) -> NDArray[np.float64]:
        code: NDArray[np.float64] = (_sum_of_words(instruction) - self._mean) / self._spread
        return code


def auxiliary_target(offsets: Offsets, code: NDArray[np.float64]) -> Tensor:
    """Return one sample's target: its instruction's code, and then its offsets."""
    values = np.concatenate([code, np.arcsinh(offsets.flatten() / OFFSET_SCALE_M)])
    return torch.from_numpy(values).float()


def auxiliary_loss(states: Tensor, targets: Tensor) -> Tensor:
    """Return the loss of each sample. A target value that is NaN is left out.

    Args:
        states: The final hidden states after the prompts, shaped (samples, width).
        targets: What `auxiliary_target` gave, shaped (samples, values).
    """
    width = states.shape[1]
    projection = _projection(width, targets.shape[1]).to(states.device)
    errors = functional.rms_norm(states.float(), [width]) @ projection - targets.nan_to_num()
    errors = errors * targets.isfinite()
    code_errors, offset_errors = errors[:, :CODE_LENGTH], errors[:, CODE_LENGTH:]
    offset_loss = functional.smooth_l1_loss(
        offset_errors, torch.zeros_like(offset_errors), reduction="none", beta=0.5
    )
    return code_errors.square().mean(1) + OFFSET_WEIGHT * offset_loss.sum(1)


def _sum_of_words(instruction: str) -> NDArray[np.float64]:
    """Return the sum of a fixed random vector for each word."""
    return sum(map(_word_vector, instruction.split()), np.zeros(CODE_LENGTH))


@cache
def _word_vector(word: str) -> NDArray[np.float64]:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(CODE_LENGTH)


@cache
def _projection(width: int, values: int) -> Tensor:
    """Return a fixed matrix, shaped (width, values), whose columns are orthonormal."""
    random = np.random.default_rng(0).standard_normal((width, values))
    left, _, right = np.linalg.svd(random, full_matrices=False)
    return torch.from_numpy(left @ right).float()
