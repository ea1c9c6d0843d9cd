"""A frozen linear layer, its LoRA and its dropout, as one operation."""

from functools import lru_cache
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor

from showharness.vlm.kernels import product

MASK_OFFSETS, ALIGNMENT = 2**18, 16


class FusedLora(lora.Linear):
    """PEFT's layer, which it still creates and saves, with fewer passes over the activations."""

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        (name,) = self.active_adapters
        base: Any = self.base_layer
        chance = getattr(self.lora_dropout[name], "p", 0) * self.training
        out: Tensor = _Fused.apply(
            x,
            base.weight,
            self.lora_A[name].weight,
            self.lora_B[name].weight,
            self.scaling[name] / (1 - chance),
            dropout_mask(x, chance) if chance else None,
        )
        return out if base.bias is None else out + base.bias


def dropout_mask(like: Tensor, chance: float) -> Tensor:
    """A window at a random place in a long row of random bits: drawing each bit anew is slow."""
    size, start = like.numel(), ALIGNMENT * int(torch.randint(MASK_OFFSETS, ()))
    longest = max(2**22, 1 << size.bit_length())
    return _bits(longest, chance, like.dtype, like.device)[start : start + size].view_as(like)


@lru_cache(8)
def _bits(longest: int, chance: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    bits = torch.empty(longest + ALIGNMENT * MASK_OFFSETS, dtype=dtype, device=device)
    return bits.bernoulli_(1 - chance, generator=torch.Generator(device).manual_seed(0))


class _Fused(torch.autograd.Function):
    """`x @ base.T + scale * (x * mask) @ down.T @ up.T`, in the precision of `x`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        base: Tensor,
        down: Tensor,
        up: Tensor,
        scale: float,
        mask: Tensor | None,
    ) -> Tensor:
        narrow = (x if mask is None else x * mask) @ down.to(x.dtype).T * scale
        ctx.save_for_backward(x, base, down, up, narrow, mask)
        ctx.scale = scale
        return product(x, base.T).addmm_(narrow, up.to(x.dtype).T)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        x, base, down, up, narrow, mask = ctx.saved_tensors
        inner, for_x = outer @ up.to(x.dtype) * ctx.scale, None
        if ctx.needs_input_grad[0]:
            for_x = product(outer, base)
            if mask is None:
                for_x.addmm_(inner, down.to(x.dtype))
            else:
                for_x.addcmul_(inner @ down.to(x.dtype), mask)
        for_down = inner.T @ (x if mask is None else x * mask)
        return for_x, None, for_down, outer.T @ narrow, None, None
