"""Extra training targets for the hidden state from which the model chooses its unit.

The state must also give the offset to each arm's waypoint (see `inputs/route.py`), and the
instruction. An offset says far more about a picture than one unit does. A state that holds the
instruction lets the model find out early that the words decide which object matters.

The third target is the product of the two. Without it, the offset alone first teaches where all the
objects are on average, and a model can take thousands of steps to tell them apart.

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

from showharness.train.inputs.route import Offsets

OFFSET_WEIGHT = 3
OFFSET_SCALE_M = 0.025
"""Offsets count linearly up to about this size, and logarithmically above it."""
CODE_LENGTH = 32
"""The number of values that stand for an instruction."""
ARM_LENGTH = 3 + 2 * CODE_LENGTH
"""The number of values for each arm: an offset, and the code times its two level parts."""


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
    """Return one sample's target: its instruction's code, then each arm's offset and products."""
    parts = [code]
    for offset in np.arcsinh(offsets / OFFSET_SCALE_M):
        parts += [offset, np.outer(offset[:2], code).flatten() / np.sqrt(2)]
    return torch.from_numpy(np.concatenate(parts)).float()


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
    code, arms = errors[:, :CODE_LENGTH], errors[:, CODE_LENGTH:].unflatten(1, (-1, ARM_LENGTH))
    offsets, products = arms[..., :3], arms[..., 3:]
    offset_loss = functional.smooth_l1_loss(
        offsets, torch.zeros_like(offsets), reduction="none", beta=0.5
    )
    arm_losses = offset_loss.sum(2) + products.square().mean(2)
    losses: Tensor = code.square().mean(1) + OFFSET_WEIGHT * arm_losses.sum(1)
    return losses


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
