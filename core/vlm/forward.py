"""The fast forward pass: cached picture features, a shared prefix, outputs at the answer alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from showharness.vlm.backbone import Backbone
from showharness.vlm.decoder import Decoder, Memory
from showharness.vlm.graphs import Replayed
from showharness.vlm.layout import Branch, Layout
from showharness.vlm.tokens import Ids

KEPT_PREFIXES = 16
"""The shared prefix includes as much of the task as a batch agrees on, so it varies."""


@dataclass(frozen=True)
class Prompt:
    ids: Ids
    features: Tensor
    """(pictures, tokens, width), from an `Encoder`."""


@dataclass(frozen=True)
class Read:
    """A prompt that the model has read, and can go on from."""

    memory: Memory
    position: int
    """Of the next token."""


class FastForward:
    """With `frozen`, the weights will not change, so a prefix is kept between calls."""

    def __init__(self, backbone: Backbone, frozen: bool = False) -> None:
        self._backbone, self.decoder = backbone, Decoder(backbone)
        self._device = backbone.model.device
        self._prefix = lru_cache(KEPT_PREFIXES if frozen else 0)(self._read_prefix)
        self._pattern = lru_cache(1024)(backbone.positions)
        self._layout = lru_cache(1024 if frozen else 0)(Layout)
        self.graphs = Replayed(self.decoder) if frozen and self._device.type == "cuda" else None

    def teach(self, prompts: Sequence[Prompt], answers: Sequence[Ids]) -> Tensor:
        """The hidden state that precedes each token of each answer, in one pass with gradients."""
        shared = self._shared(prompts)
        whole = [Prompt(p.ids + a[:-1], p.features) for p, a in zip(prompts, answers, strict=True)]
        branches: list[Branch] = []
        pieces: list[tuple[int, slice]] = []

        def branch(members: Sequence[int], span: slice, parent: int | None) -> int:
            branches.append(Branch(tuple(len(whole[i].ids[span]) for i in members), parent))
            pieces.extend((i, span) for i in members)
            return len(branches) - 1

        root, groups = branch([0], slice(shared), None), self._by_task(prompts)
        for group in groups:
            own = self._shared([prompts[i] for i in group])
            parent = branch(group[:1], slice(shared, own), root) if own > shared else root
            branch(group, slice(own, None), parent)
        rows = [whole[i].ids[span] for i, span in pieces]
        ends = dict(zip((i for i, _ in pieces), accumulate(map(len, rows)), strict=True))
        wanted = (range(ends[i] - len(answer), ends[i]) for i, answer in enumerate(answers))
        return self.decoder(
            self._embed(rows, [prompts[i] for i in chain(*groups)]),
            self._joined([self._positions(whole[i])[..., span] for i, span in pieces]),
            self._layout(tuple(branches), tuple(chain(*wanted)), self._device),
        )[0]

    def read(self, prompts: Sequence[Prompt], stems: Sequence[Ids]) -> tuple[Tensor, list[Read]]:
        """Read each prompt and, in the same pass, try each of `stems` after it.

        For each prompt, the hidden states are those after it and after each token of each stem.
        """
        shared, tried = self._shared(prompts), tuple(map(len, stems))
        rows: list[Ids] = []
        branches: list[Branch] = []
        wanted: list[int] = []
        positions, nexts = [], []
        for prompt in prompts:
            own = self._positions(prompt)[..., shared:]
            nexts.append(int(own.max()) + 1)
            positions += [own, *self._following(nexts[-1], stems)]
            branches.append(Branch((own.shape[-1],), parent=0))
            branches += [Branch(tried, len(branches))] if stems else []
            rows += [prompt.ids[shared:], *stems]
            end = sum(map(len, rows))
            wanted += range(end - sum(tried) - 1, end)
        hidden, memories = self._run(len(prompts))(
            self._embed(rows, prompts),
            self._joined(positions),
            self._layout(tuple(branches), tuple(wanted), self._device),
            [self._prefix(prompts[0].ids[:shared])],
        )
        reads = [Read(*pair) for pair in zip(memories[:: 2 if stems else 1], nexts, strict=True)]
        return hidden.unflatten(0, (len(prompts), -1)), reads

    def go_on(self, reads: Sequence[Read], stems: Sequence[Sequence[Ids]]) -> Sequence[Tensor]:
        """For each prompt that was read, the hidden states after each token of its own stems."""
        branches = tuple(Branch(tuple(map(len, own)), i) for i, own in enumerate(stems))
        sizes = [sum(branch.lengths) for branch in branches]
        following = map(self._following, (read.position for read in reads), stems)
        hidden, _ = self._run(len(reads))(
            self._embed([*chain(*stems)], ()),
            self._joined([*chain(*following)]),
            self._layout(branches, tuple(range(sum(sizes))), self._device),
            [read.memory for read in reads],
        )
        return tuple(hidden.split(sizes))

    def _run(self, batch: int) -> Decoder | Replayed[..., tuple[Tensor, list[Memory]]]:
        """Larger batches come in too many shapes to record."""
        return self.graphs if self.graphs and batch == 1 else self.decoder

    def _shared(self, prompts: Sequence[Prompt]) -> int:
        """How many tokens all have in common, before the first picture."""
        most = prompts[0].ids.index(self._backbone.image_token)
        low, high = min(p.ids for p in prompts), max(p.ids for p in prompts)
        return next((i for i in range(most) if low[i] != high[i]), most)

    def _by_task(self, prompts: Sequence[Prompt]) -> list[list[int]]:
        """Prompts that agree up to their first picture. A GPU is faster with all in one group."""
        groups = defaultdict(list)
        for i, prompt in enumerate(prompts):
            groups[prompt.ids[: prompt.ids.index(self._backbone.image_token)]].append(i)
        worthwhile = self._device.type == "cpu" and 2 * len(groups) <= len(prompts)
        return list(groups.values()) if worthwhile else [list(range(len(prompts)))]

    def _read_prefix(self, ids: Ids) -> Memory:
        layout = Layout((Branch((len(ids),)),), (0,), self._device)
        positions = self._joined(self._following(0, [ids]))
        return self.decoder(self._embed([ids], ()), positions, layout)[1][0]

    def _embed(self, rows: Sequence[Ids], prompts: Sequence[Prompt]) -> Tensor:
        ids = torch.from_numpy(np.fromiter(chain(*rows), np.int64))
        embeddings: Tensor = self._backbone.model.get_input_embeddings()(ids.to(self._device))
        if prompts:
            places = (ids == self._backbone.image_token).nonzero()[:, 0].to(self._device)
            features = torch.cat([p.features.to(self._device, non_blocking=True) for p in prompts])
            embeddings.index_copy_(0, places, features.flatten(0, 1))
        return embeddings

    def _positions(self, prompt: Prompt) -> Tensor:
        is_picture = np.array(prompt.ids) == self._backbone.image_token
        return self._pattern(is_picture.tobytes(), prompt.features.shape[1])

    def _following(self, position: int, stems: Sequence[Ids]) -> list[Tensor]:
        return [self._pattern(bytes(len(stem)), 1) + position for stem in stems]

    def _joined(self, positions: Sequence[Tensor]) -> Tensor:
        return torch.cat(tuple(positions), dim=-1).to(self._device)
