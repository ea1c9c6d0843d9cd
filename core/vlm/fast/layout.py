"""Describes many prompts that are packed into one flat list, where shared tokens appear once.

The prompts form a tree. Two prompts that share the prefix A B, and then differ, are packed as:

    tokens:    A  B  c  d  e  f  g
    branch 0:  A  B                   lengths (2,),   no parent
    branch 1:        c  d  e          lengths (3, 2), parent 0
                              f  g

Linear layers treat each token alone, so they take the whole list, with no padding. Only attention
needs to know which token follows which. It runs on one branch at a time, padded to a rectangle.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

LayerCache = tuple[Tensor, ...]
"""What one layer keeps of the tokens so far, such as their keys and values. At first it is ()."""

BranchAttention = Callable[..., tuple[Tensor, LayerCache]]
"""Takes a cache and tensors shaped (rows, length, ...). Returns the output and the new cache."""


@dataclass(frozen=True)
class TokenBranch:
    """Rows of tokens that all continue from the same point, and do not see each other."""

    lengths: tuple[int, ...]
    """The number of tokens in each row."""
    parent: int | None = None
    """The cache that the rows continue from, or None at the start of a prompt.

    Caches are numbered with those of earlier passes first, and then one for each branch. Only a
    branch with a single row can be a parent.
    """


@dataclass(frozen=True)
class TokenLayout:
    """The structure of a packed list of tokens. It is hashable, so it can select a CUDA graph."""

    branches: tuple[TokenBranch, ...]
    """In the order of their tokens in the list. A parent comes before its children."""
    output_tokens: tuple[int, ...]
    """The indices of the tokens whose final hidden states are needed."""
    device: torch.device = field(compare=False)

    @cached_property
    def output_index(self) -> Tensor:
        """`output_tokens` as a tensor, which is copied to the device only once."""
        return torch.tensor(self.output_tokens, dtype=torch.long, device=self.device)

    def attend_by_branch(
        self, attention: BranchAttention, inputs: Sequence[Tensor], past: Sequence[LayerCache]
    ) -> tuple[Tensor, list[LayerCache]]:
        """Run `attention` on each branch in turn, starting from the cache of its parent.

        Args:
            attention: A causal attention function. Rows are padded on the right, so causal
                attention never lets a real token see the padding.
            inputs: The packed inputs, such as queries, keys and values, each (tokens, ...).
            past: This layer's caches from earlier passes.

        Returns:
            The packed output, shaped (tokens, ...), and the cache at the end of each branch. A
            branch with several rows has an empty cache.
        """
        sizes = [sum(branch.lengths) for branch in self.branches]
        inputs_by_branch = zip(*(packed.split(sizes) for packed in inputs), strict=True)
        outputs = []
        caches = list(past)
        for branch, slots, branch_inputs in zip(
            self.branches, self._padded_slots, inputs_by_branch, strict=True
        ):
            parent_cache = () if branch.parent is None else caches[branch.parent]
            padded_inputs = [_pad(packed, branch, slots) for packed in branch_inputs]
            output, cache = attention(parent_cache, *padded_inputs)
            output = output.flatten(0, 1)  # (rows * length, ...)
            if slots is not None:
                output = output.index_select(0, slots)  # drops the padding
            outputs.append(output)
            caches.append(cache if len(branch.lengths) == 1 else ())
        return torch.cat(outputs), caches[len(past) :]

    @cached_property
    def _padded_slots(self) -> list[Tensor | None]:
        """For each branch, its tokens' indices in the padded rows, or None if no row is padded."""
        slots = []
        for branch in self.branches:
            lengths = torch.tensor(branch.lengths)
            is_token = (torch.arange(max(branch.lengths)) < lengths[:, None]).flatten()
            slots.append(None if is_token.all() else is_token.nonzero()[:, 0].to(self.device))
        return slots


def _pad(packed: Tensor, branch: TokenBranch, slots: Tensor | None) -> Tensor:
    """Turn one branch's (tokens, ...) into (rows, length, ...), with zeros after the short rows."""
    rows, length = len(branch.lengths), max(branch.lengths)
    if slots is not None:
        packed = packed.new_zeros(rows * length, *packed.shape[1:]).index_copy_(0, slots, packed)
    return packed.reshape(rows, length, *packed.shape[1:])
