"""The language model, run on a flat layout."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils.checkpoint import checkpoint

from showharness.vlm.backbone import Backbone
from showharness.vlm.kernels import Rotary
from showharness.vlm.layout import Layout, State

Memory = tuple[State, ...]
"""Each layer's state at one point of a prompt."""


class Decoder:
    recompute = False
    """Keep only each layer's input for the backward pass: gradient checkpointing."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone

    def __call__(
        self, embeddings: Tensor, positions: Tensor, layout: Layout, past: Sequence[Memory] = ()
    ) -> tuple[Tensor, list[Memory]]:
        """The wanted tokens' final hidden states, and the memory after each branch."""
        model, hidden, states = self._backbone.language_model, embeddings, []
        cos, sin = model.rotary_emb(embeddings, positions.unsqueeze(-2))
        run = partial(self._layer, Rotary(cos[0], sin[0]), layout)
        if self.recompute:
            run = partial(checkpoint, run, use_reentrant=False)
        for depth, layer in enumerate(model.layers):
            hidden, after = run(layer, hidden, [memory[depth] for memory in past])
            states.append(after)
        return model.norm(hidden), list(zip(*states, strict=True))

    def _layer(
        self, rotary: Rotary, layout: Layout, layer: Any, hidden: Tensor, past: Sequence[State]
    ) -> tuple[Tensor, list[State]]:
        mixer = self._backbone.mixer(layer)
        mixed, after = mixer(layer.input_layernorm(hidden), rotary, layout, past)
        hidden = hidden + mixed
        if layer is self._backbone.language_model.layers[-1]:  # no later layer reads the others
            hidden = hidden.index_select(0, layout.wanted_index)
        return hidden + layer.mlp(layer.post_attention_layernorm(hidden)), after
