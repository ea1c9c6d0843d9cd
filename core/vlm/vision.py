"""The frozen vision towers, for square pictures of one size.

With the size fixed, positions are constants and nothing waits for the host, so a GPU can replay a
tower as a graph.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from showharness.vlm.kernels import FrozenLinear, Rotary, attend


@dataclass(frozen=True)
class Block:
    heads: int
    first_norm: nn.Module
    joint: FrozenLinear
    """Queries, keys and values."""
    out: FrozenLinear
    second_norm: nn.Module
    up: FrozenLinear
    down: FrozenLinear

    def __call__(self, hidden: Tensor, rotary: Rotary | None = None) -> Tensor:
        """On (pictures, patches, width)."""
        parts = self.joint(self.first_norm(hidden)).unflatten(2, (3, self.heads, -1)).unbind(2)
        if rotary:
            parts = rotary(parts[0]), rotary(parts[1]), parts[2]
        query, key, value = (part.transpose(1, 2) for part in parts)
        hidden = self.out(attend(query, key, value).transpose(1, 2).flatten(2)).add_(hidden)
        return self.down(self.up(self.second_norm(hidden))).add_(hidden)  # type: ignore[no-any-return]


class Tower(ABC):
    @abstractmethod
    def __init__(self, model: Any, size: int) -> None: ...

    @abstractmethod
    def __call__(self, pixels: Tensor) -> Tensor:
        """From the processor's `pixel_values` to features: (pictures, tokens, width)."""


class SmolTower(Tower):
    def __init__(self, model: Any, size: int) -> None:
        self._stock, self._connector = model.model.vision_model, model.model.connector
        patches = self._stock.embeddings.patch_embedding  # a convolution whose stride is its size
        self._embed, self._patch = FrozenLinear(patches.weight.flatten(1)), patches.stride[0]
        blank, side = patches.weight.new_zeros(1, 3, size, size), size // self._patch
        whole = blank.new_ones(1, side, side, dtype=torch.bool)
        self._offsets = self._stock.embeddings(blank, whole).contiguous()
        self._blocks = [
            Block(
                layer.self_attn.num_heads,
                layer.layer_norm1,
                FrozenLinear.of(*(getattr(layer.self_attn, f"{part}_proj") for part in "qkv")),
                FrozenLinear.of(layer.self_attn.out_proj),
                layer.layer_norm2,
                FrozenLinear.of(layer.mlp.fc1, gelu=True),
                FrozenLinear.of(layer.mlp.fc2),
            )
            for layer in self._stock.encoder.layers
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        grid = pixels[0].unflatten(3, (-1, self._patch)).unflatten(2, (-1, self._patch))
        hidden = (
            self._embed(grid.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)) + self._offsets
        )
        for block in self._blocks:
            hidden = block(hidden)
        features: Tensor = self._connector(self._stock.post_layernorm(hidden))
        return features


class QwenTower(Tower):
    def __init__(self, model: Any, size: int) -> None:
        stock = model.model.visual
        patches = stock.patch_embed.proj  # a convolution whose stride is its size
        self._embed, self._merger = FrozenLinear(patches.weight.flatten(1)), stock.merger
        self._offsets, self._rotary = _positions(stock, size // stock.patch_size)
        self._blocks = [
            Block(
                block.attn.num_heads,
                block.norm1,
                FrozenLinear.of(block.attn.qkv),
                FrozenLinear.of(block.attn.proj),
                block.norm2,
                FrozenLinear.of(block.mlp.linear_fc1, gelu=True),
                FrozenLinear.of(block.mlp.linear_fc2),
            )
            for block in stock.blocks
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        hidden = self._embed(pixels).unflatten(0, (-1, len(self._offsets))) + self._offsets
        for block in self._blocks:
            hidden = block(hidden, self._rotary)
        features: Tensor = self._merger(hidden.flatten(0, 1)).unflatten(0, (len(hidden), -1))
        return features


def _positions(stock: Any, side: int) -> tuple[Tensor, Rotary]:
    """What transformers gives its first block for a picture of zeros: all that is constant."""
    seen = []

    def note(_: nn.Module, arguments: tuple[Tensor], named: dict[str, Any]) -> None:
        seen.append((arguments[0], Rotary(*named["position_embeddings"])))

    weight = stock.patch_embed.proj.weight
    grid = torch.tensor([[1, side, side]], device=weight.device)
    with stock.blocks[0].register_forward_pre_hook(note, with_kwargs=True):
        stock(weight.new_zeros(side * side, weight[0].numel()), grid)
    return seen[0]
