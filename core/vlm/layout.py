"""Many prompts as one flat list of tokens, in which what they share appears once.

Linear layers take the list whole, with no padding. Only the steps that mix tokens, attention and
recurrence, need to know which token follows which.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

State = tuple[Tensor, ...]
"""What one layer remembers of the tokens so far. It is empty before the first."""

Mix = Callable[..., tuple[Tensor, State]]
"""From a state, and tensors shaped (rows, tokens, ...), to an output and the next state."""


@dataclass(frozen=True)
class Branch:
    """Rows of tokens that all continue from one point. Only a lone row can be continued."""

    lengths: tuple[int, ...]
    parent: int | None = None
    """That point: an index into the states that were given, followed by those of the branches."""


@dataclass(frozen=True)
class Layout:
    branches: tuple[Branch, ...]
    wanted: tuple[int, ...]
    """The tokens whose output is needed."""
    device: torch.device = field(compare=False)

    @cached_property
    def wanted_index(self) -> Tensor:
        return torch.tensor(self.wanted, dtype=torch.long, device=self.device)

    def mix(
        self, mix: Mix, inputs: Sequence[Tensor], past: Sequence[State]
    ) -> tuple[Tensor, list[State]]:
        """Mix each branch, padded on the right. Returns the flat output and each branch's state."""
        sizes = [sum(branch.lengths) for branch in self.branches]
        pieces = zip(*(flat.split(sizes) for flat in inputs), strict=True)
        outputs, states = [], list(past)
        for branch, places, piece in zip(self.branches, self._places, pieces, strict=True):
            before = () if branch.parent is None else states[branch.parent]
            output, after = mix(before, *(_pad(flat, branch, places) for flat in piece))
            output = output.flatten(0, 1)
            outputs.append(output if places is None else output.index_select(0, places))
            states.append(after if len(branch.lengths) == 1 else ())
        return torch.cat(outputs), states[len(past) :]

    @cached_property
    def _places(self) -> list[Tensor | None]:
        """Where each token of a branch lies in its padded rows, if they need padding."""
        lengths = (torch.tensor(branch.lengths) for branch in self.branches)
        masks = ((torch.arange(int(own.max())) < own[:, None]).flatten() for own in lengths)
        return [None if mask.all() else mask.nonzero()[:, 0].to(self.device) for mask in masks]


def _pad(flat: Tensor, branch: Branch, places: Tensor | None) -> Tensor:
    shape = len(branch.lengths), max(branch.lengths)
    if places is not None:
        flat = flat.new_zeros(shape[0] * shape[1], *flat.shape[1:]).index_copy_(0, places, flat)
    return flat.reshape(*shape, *flat.shape[1:])
