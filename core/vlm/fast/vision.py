"""The frozen vision towers (vision transformers), rewritten for square pictures of one size.

With the size fixed, the position embeddings are constants, and no step needs a result back on the
CPU. So a GPU can replay a whole tower as a CUDA graph.

Both towers embed their patches with a convolution whose stride equals its size. That is the same
as a linear layer on each flattened patch, which is how it is computed here.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from showharness.vlm.fast.kernels import FrozenLinear, RotaryEmbedding, dot_product_attention


@dataclass(frozen=True)
class VisionBlock:
    """One transformer layer of a vision tower: attention and then an MLP, each with a residual."""

    heads: int
    attention_norm: nn.Module
    qkv: FrozenLinear
    """Gives the queries, keys and values, side by side."""
    attention_out: FrozenLinear
    mlp_norm: nn.Module
    mlp_up: FrozenLinear
    """Includes the GELU."""
    mlp_down: FrozenLinear

    def __call__(self, hidden: Tensor, rotary: RotaryEmbedding | None = None) -> Tensor:
        """Transform hidden states shaped (pictures, patches, vision width)."""
        qkv = self.qkv(self.attention_norm(hidden)).unflatten(2, (3, self.heads, -1))
        query, key, value = qkv.unbind(2)  # each (pictures, patches, heads, head_dim)
        if rotary:
            query, key = rotary(query), rotary(key)
        attended = dot_product_attention(  # (pictures, heads, patches, head_dim)
            query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
        )
        # The residuals are added in place, which is safe because nothing here needs gradients.
        hidden = self.attention_out(attended.transpose(1, 2).flatten(2)).add_(hidden)
        output: Tensor = self.mlp_down(self.mlp_up(self.mlp_norm(hidden))).add_(hidden)
        return output


class VisionTower(ABC):
    """Turns pictures into features that have the language model's width.

    Its last part is the *connector*, which merges each square of patches into one token.
    """

    @abstractmethod
    def __init__(self, model: Any, size: int) -> None:
        """Take the weights of a transformers model, for pictures of `size` by `size` pixels."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """Turn the processor's `pixel_values` into features shaped (pictures, tokens, width)."""
        patches = self.encode_patches(pixels)
        return self.connect(patches.flatten(0, 1)).view(*patches.shape[:2], -1)

    @abstractmethod
    def encode_patches(self, pixels: Tensor) -> Tensor:
        """Return the connector's input, shaped (pictures, tokens, patches * vision width)."""

    @abstractmethod
    def connect(self, patches: Tensor) -> Tensor:
        """Turn (tokens, patches * vision width) into (tokens, width). Gradients can pass."""


class SmolVLMVisionTower(VisionTower):
    """SmolVLM's SigLIP encoder, and the connector that merges its patches into fewer tokens."""

    def __init__(self, model: Any, size: int) -> None:
        tower = model.model.vision_model
        self._final_norm = tower.post_layernorm
        self._connector = model.model.connector
        convolution = tower.embeddings.patch_embedding
        self._patch_size = convolution.stride[0]
        self._embed_patches = FrozenLinear(convolution.weight.flatten(1))
        # The embedding of an all-zero picture is the convolution's bias plus the position
        # embeddings, shaped (1, patches, vision width).
        side = size // self._patch_size
        zeros = convolution.weight.new_zeros(1, 3, size, size)
        all_patches = zeros.new_ones(1, side, side, dtype=torch.bool)
        self._constant_embeddings = tower.embeddings(zeros, all_patches).contiguous()
        self._blocks = [self._convert_layer(layer) for layer in tower.encoder.layers]

    def encode_patches(self, pixels: Tensor) -> Tensor:
        pictures = pixels[0]  # (pictures, 3, size, size)
        # (pictures, 3, side, patch_size, side, patch_size)
        grid = pictures.unflatten(3, (-1, self._patch_size)).unflatten(2, (-1, self._patch_size))
        # (pictures, patches, 3 * patch_size * patch_size)
        patches = grid.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        hidden = self._embed_patches(patches) + self._constant_embeddings
        for block in self._blocks:
            hidden = block(hidden)
        connector = self._connector
        merged: Tensor = connector.pixel_shuffle(self._final_norm(hidden), connector.scale_factor)
        return merged

    def connect(self, patches: Tensor) -> Tensor:
        features: Tensor = self._connector.modality_projection(patches)
        return features

    @staticmethod
    def _convert_layer(layer: Any) -> VisionBlock:
        attention = layer.self_attn
        return VisionBlock(
            heads=attention.num_heads,
            attention_norm=layer.layer_norm1,
            qkv=FrozenLinear.from_layers(attention.q_proj, attention.k_proj, attention.v_proj),
            attention_out=FrozenLinear.from_layers(attention.out_proj),
            mlp_norm=layer.layer_norm2,
            mlp_up=FrozenLinear.from_layers(layer.mlp.fc1, gelu=True),
            mlp_down=FrozenLinear.from_layers(layer.mlp.fc2),
        )


class QwenVisionTower(VisionTower):
    """Qwen3.5's vision encoder, and the merger that joins neighbouring patches into one token."""

    def __init__(self, model: Any, size: int) -> None:
        tower = model.model.visual
        self._embed_patches = FrozenLinear(tower.patch_embed.proj.weight.flatten(1))
        self._merger = tower.merger
        self._constant_embeddings, self._rotary = _qwen_constants(tower, size // tower.patch_size)
        self._blocks = [self._convert_layer(layer) for layer in tower.blocks]

    def encode_patches(self, pixels: Tensor) -> Tensor:
        # Qwen's processor has cut the patches already: `pixels` is (pictures * patches, values).
        patches_per_picture = len(self._constant_embeddings)
        hidden = self._embed_patches(pixels).unflatten(0, (-1, patches_per_picture))
        hidden = hidden + self._constant_embeddings  # (pictures, patches, vision width)
        for block in self._blocks:
            hidden = block(hidden, self._rotary)
        merged: Tensor = self._merger.norm(hidden).view(len(hidden), -1, self._merger.hidden_size)
        return merged

    def connect(self, patches: Tensor) -> Tensor:
        merger = self._merger
        features: Tensor = merger.linear_fc2(merger.act_fn(merger.linear_fc1(patches)))
        return features

    @staticmethod
    def _convert_layer(layer: Any) -> VisionBlock:
        return VisionBlock(
            heads=layer.attn.num_heads,
            attention_norm=layer.norm1,
            qkv=FrozenLinear.from_layers(layer.attn.qkv),
            attention_out=FrozenLinear.from_layers(layer.attn.proj),
            mlp_norm=layer.norm2,
            mlp_up=FrozenLinear.from_layers(layer.mlp.linear_fc1, gelu=True),
            mlp_down=FrozenLinear.from_layers(layer.mlp.linear_fc2),
        )


def _qwen_constants(tower: Any, side: int) -> tuple[Tensor, RotaryEmbedding]:
    """Return the constant embeddings and the rotary embedding for `side` by `side` patches.

    Rather than copy how transformers computes them, we run its tower on an all-zero picture and
    catch the inputs of the first block. Those are the convolution's bias plus the position
    embeddings, shaped (patches, vision width), and the rotary angles.
    """
    caught = []

    def catch_inputs(_: nn.Module, args: tuple[Tensor], kwargs: dict[str, Any]) -> None:
        caught.append((args[0], RotaryEmbedding(*kwargs["position_embeddings"])))

    weight = tower.patch_embed.proj.weight
    grid = torch.tensor([[1, side, side]], device=weight.device)
    with tower.blocks[0].register_forward_pre_hook(catch_inputs, with_kwargs=True):
        tower(weight.new_zeros(side * side, weight[0].numel()), grid)
    return caught[0]
