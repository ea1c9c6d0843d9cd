"""Small operations, each in the form that its device runs fastest."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

USUAL_ROWS = 256
"""A hint for the layout of packed weights. Any number of rows may follow."""


class FrozenLinear(nn.Module):
    """A linear layer for inference. On a CPU, its weights are laid out for oneDNN once."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> None:
        super().__init__()
        self._packed, self._gelu = can_pack(weight), gelu
        self._weight, self._bias = weight.detach(), bias if bias is None else bias.detach()
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, USUAL_ROWS)

    @classmethod
    def of(cls, *layers: nn.Linear, gelu: bool = False) -> Self:
        """One layer that gives the outputs of several, side by side."""
        if len(layers) == 1:
            return cls(layers[0].weight, layers[0].bias, gelu)
        weights, biases = zip(*((layer.weight, layer.bias) for layer in layers), strict=True)
        return cls(torch.cat(weights), torch.cat(biases), gelu)

    def forward(self, inputs: Tensor) -> Tensor:
        if self._packed:
            after, algorithm = ("gelu", "tanh") if self._gelu else ("none", "")
            out: Tensor = torch.ops.mkldnn._linear_pointwise(
                inputs, self._weight, self._bias, after, [], algorithm
            )
            return out
        out = functional.linear(inputs, self._weight, self._bias)
        return functional.gelu(out, approximate="tanh") if self._gelu else out


def can_pack(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and torch.backends.mkldnn.is_available()
        and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, without gradients. In float32 on an AMD CPU, oneDNN is twice MKL's speed."""
    if left.dtype == torch.float32 and can_pack(left):
        out: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
        return out
    return left @ right


def freeze_linears(model: nn.Module) -> None:
    """Replace each linear layer in place. The model can then neither train nor be saved."""
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        model.set_submodule(name, FrozenLinear.of(model.get_submodule(name)))  # type: ignore[arg-type]


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attention, on (rows, heads, tokens, size). At these lengths a CPU is faster unfused."""
    if not query.is_cpu:
        return functional.scaled_dot_product_attention(query, key, value, mask)
    shape, scale = query.shape, query.shape[-1] ** -0.5
    query, key, value = (part.flatten(0, 1) for part in (query, key, value))
    if mask is None:
        scores = torch.baddbmm(query.new_empty(()), query, key.mT, beta=0, alpha=scale)
    else:
        scores = torch.baddbmm(mask, query, key.mT, alpha=scale)
    in_place = None if scores.requires_grad else scores
    return torch.bmm(torch.softmax(scores, -1, out=in_place), value).view(shape)


class Rotary:
    """Turns queries and keys, shaped (..., tokens, heads, size), by their positions."""

    def __init__(self, cos: Tensor, sin: Tensor) -> None:
        """Each is shaped (tokens, how much of a head turns)."""
        first, second = sin.chunk(2, dim=-1)
        self._cos, self._sin = cos[:, None], torch.cat([-first, second], dim=-1)[:, None]

    def __call__(self, heads: Tensor) -> Tensor:
        width = self._cos.shape[-1]
        if width < heads.shape[-1]:
            turning, rest = heads.split([width, heads.shape[-1] - width], dim=-1)
            return torch.cat([self(turning), rest], dim=-1)
        turned = torch.addcmul(heads * self._cos, heads.roll(width // 2, dims=-1), self._sin)
        return turned.to(heads.dtype)
