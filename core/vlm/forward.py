"""The fast forward pass: cached picture features, a shared prefix, logits at the answer alone."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from showharness.vlm.backbone import Backbone
from showharness.vlm.tokens import Ids

KEPT_PREFIXES = 16
"""The shared prefix includes as much of the task as a batch agrees on, so it varies."""


@dataclass(frozen=True)
class Prompt:
    ids: Ids
    features: Tensor
    """(pictures, tokens, width), from `Backbone.encode`."""


class PrefixCache(DynamicCache):
    """The state after a prefix, which any number of batches can continue from."""

    is_fork = False

    def fork(self, batch: int) -> "PrefixCache":
        """A copy for `batch` continuations. Gradients flow back through it."""
        fork = copy.copy(self)
        fork.is_fork = True
        fork.layers = [copy.copy(layer) for layer in self.layers]
        for layer in fork.layers:  # recurrent layers update dicts and counters in place
            vars(layer).update({name: _own(value) for name, value in vars(layer).items()})
        fork.reorder_cache(torch.zeros(batch, dtype=torch.long))  # type: ignore[arg-type]
        return fork

    def update_recurrent_state(self, recurrent_states: Any, *args: Any, **kwargs: Any) -> Any:
        """A fork is used once, and writing over the state it started from breaks autograd."""
        if self.is_fork:
            return recurrent_states
        return super().update_recurrent_state(recurrent_states, *args, **kwargs)


def _own(value: object) -> object:
    if isinstance(value, Tensor) and value.ndim == 0:
        return value.clone()
    return dict(value) if isinstance(value, dict) else value


class FastForward:
    """With `frozen`, the weights will not change, so a prefix is kept between calls."""

    def __init__(self, backbone: Backbone, frozen: bool = False) -> None:
        self._backbone, self._frozen = backbone, frozen
        self._kept: dict[Ids, PrefixCache] = {}
        parameters = inspect.signature(backbone.language_model.forward).parameters
        self._cache_argument = "cache" if "cache" in parameters else "past_key_values"

    def logits(self, prompts: Sequence[Prompt], stems: Sequence[Ids]) -> Sequence[Tensor]:
        """For each prompt, the logits of the next token after it and after each token of its stem.

        Rows are padded on the right and never packed: recurrent layers ignore attention masks.
        """
        backbone, device = self._backbone, self._backbone.model.device
        rows = [prompt.ids + stem for prompt, stem in zip(prompts, stems, strict=True)]
        ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        is_picture = ids == backbone.image_token
        shared = int(((ids != ids[0]) | is_picture).any(dim=0).int().argmax())
        features = torch.cat([prompt.features for prompt in prompts]).to(device)
        positions = backbone.positions(ids, features.shape[1]).to(device)
        embeddings = self._embed(ids[:, shared:])
        embeddings = embeddings.masked_scatter(is_picture[:, shared:, None].to(device), features)
        cache = self._prefix(rows[0][:shared], positions[..., :1, :shared]).fork(len(rows))
        hidden = self._run(embeddings, positions[..., shared:], cache)
        answers = [
            hidden[i, len(prompt.ids) - 1 - shared : len(row) - shared]
            for i, (prompt, row) in enumerate(zip(prompts, rows, strict=True))
        ]
        logits: Tensor = backbone.model.get_output_embeddings()(torch.cat(answers))
        return tuple(logits.float().split([len(answer) for answer in answers]))

    def _prefix(self, ids: Ids, positions: Tensor) -> PrefixCache:
        if ids in self._kept:
            return self._kept[ids]
        cache = PrefixCache(config=self._backbone.language_model.config)
        self._run(self._embed(torch.tensor([ids])), positions, cache)
        if self._frozen:
            self._kept = dict([*self._kept.items(), (ids, cache)][-KEPT_PREFIXES:])
        return cache

    def _embed(self, ids: Tensor) -> Tensor:
        model = self._backbone.model
        embeddings: Tensor = model.get_input_embeddings()(ids.to(model.device))
        return embeddings

    def _run(self, embeddings: Tensor, positions: Tensor, cache: PrefixCache) -> Tensor:
        hidden: Tensor = self._backbone.language_model(
            inputs_embeds=embeddings,
            position_ids=positions,
            use_cache=True,
            **{self._cache_argument: cache},
        ).last_hidden_state
        return hidden
