"""Probabilities of the legal units, from one forward pass.

The units' names form a tree of tokens. At each fork the model's logits are normalised over the
branches that lead to a legal unit, so no other answer can come out. The stems that lead to the
forks are fed along with the prompt.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from showharness.errors import ShowHarnessError
from showharness.types import Decision
from showharness.units import Action, Unit, legal_after
from showharness.vlm.backbone import Backbone
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.tokens import Ids, Tokens

Scores = dict[Unit, float]


class UnitTree:
    """One arm's legal units. Their names may begin with what was said for the arms before."""

    def __init__(self, names: Mapping[Unit, Ids], head: Tensor) -> None:
        self._names = names
        branches = defaultdict(set)
        for name in names.values():
            for depth, token in enumerate(name):
                branches[name[:depth]].add(token)
        self._forks = {node: sorted(tokens) for node, tokens in branches.items() if len(tokens) > 1}
        inner = {node[:depth] for node in self._forks for depth in range(len(node))}
        self.stems = [node for node in self._forks if node and node not in inner]
        self._tokens = sorted(set().union(*self._forks.values()))
        self._head = head.detach()[self._tokens].float()  # a few rows of a large vocabulary

    def probabilities(self, hidden: Tensor) -> Scores:
        """`hidden` ends with the states after each token of each stem, and may have one before."""
        logits = (hidden.float() @ self._head.T).cpu().double().numpy()
        if not np.isfinite(logits).all():
            raise ShowHarnessError(
                "The model's scores are not finite, so its weights are damaged. Train it again."
            )
        nodes = [(), *(stem[: i + 1] for stem in self.stems for i in range(len(stem)))]
        after = dict(zip(reversed(nodes), reversed(logits), strict=False))
        shares: dict[Ids, float] = {}
        for node, tokens in self._forks.items():
            own = after[node][np.searchsorted(self._tokens, tokens)]
            own = np.exp(own - own.max())
            shares |= {(*node, t): s for t, s in zip(tokens, own / own.sum(), strict=True)}
        return {
            unit: float(np.prod([shares.get(name[: i + 1], 1) for i in range(len(name))]))
            for unit, name in self._names.items()
        }


class Chooser:
    """Takes the likeliest legal unit for each arm in turn."""

    def __init__(self, backbone: Backbone, tokens: Tokens, arms: int, frozen: bool) -> None:
        self.forward, self._tokens, self._arms = FastForward(backbone, frozen), tokens, arms
        self._head = backbone.model.get_output_embeddings().weight
        self._trees: dict[Action, UnitTree] = {}

    @torch.no_grad()
    def __call__(self, prompts: Sequence[Prompt]) -> list[Decision]:
        hidden, reads = self.forward.read(prompts, self._tree(()).stems)
        scores = [[self._tree(()).probabilities(own)] for own in hidden]
        for _ in range(1, self._arms):
            trees = [self._tree(_likeliest(earlier)) for earlier in scores]
            open_ = [i for i, tree in enumerate(trees) if tree.stems]  # `DONE` leaves no choice
            asked = [reads[i] for i in open_], [trees[i].stems for i in open_]
            later = dict(zip(open_, self.forward.go_on(*asked), strict=True)) if open_ else {}
            for i, tree in enumerate(trees):
                scores[i].append(tree.probabilities(later[i]) if i in later else {Unit.DONE: 1.0})
        return [Decision(_likeliest(own), probabilities=tuple(own)) for own in scores]

    def _tree(self, earlier: Action) -> UnitTree:
        if earlier not in self._trees:
            tokens, said = self._tokens, self._tokens.units(earlier)
            units = [unit for unit in legal_after(earlier) if unit in tokens.spec.spellings]
            names = {unit: said + tokens.unit(unit, len(earlier)) for unit in units}
            self._trees[earlier] = UnitTree(names, self._head)
        return self._trees[earlier]


def _likeliest(scores: Sequence[Scores]) -> Action:
    return tuple(max(arm, key=arm.__getitem__) for arm in scores)
