"""Probabilities of the legal units, mostly from one forward pass.

The units' names form a tree of tokens. At each fork the model's logits are normalised over the
branches that lead to a legal unit, so no other answer can come out. One pass, fed the stem that
most names share, settles every fork along that stem. Other forks get a pass only if they matter.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from showharness.errors import ShowHarnessError
from showharness.units import Action, Unit, legal_after
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.tokens import Ids, Tokens

NEGLIGIBLE = 1e-4
"""Units that together are less likely than this share their probability evenly."""


class UnitTree:
    """The search among one arm's units."""

    def __init__(self, names: Mapping[Unit, Ids]) -> None:
        self._names = names
        self._mass: dict[Ids, float] = {(): 1.0}
        """The probability of each node whose own branches have not been weighed."""

    def next_stem(self) -> Ids | None:
        """The tokens to feed next, or None when nothing that matters is left."""
        forks = [n for n, p in self._mass.items() if p >= NEGLIGIBLE and len(self._under(n)) > 1]
        if not forks:
            return None
        stem = max(forks, key=self._mass.__getitem__)
        while True:
            branches = self._branches(stem)
            token = max(branches, key=lambda token: len(branches[token]))
            if len(branches[token]) == 1:
                return stem
            stem += (token,)

    def weigh(self, stem: Ids, logits: Tensor) -> None:
        """Take in the logits before each token of `stem`, and after its last."""
        for depth in range(len(stem) + 1):
            if (node := stem[:depth]) in self._mass:
                tokens, mass = list(self._branches(node)), self._mass.pop(node)
                shares = logits[depth, tokens].softmax(dim=0).tolist()
                self._mass |= {(*node, t): mass * s for t, s in zip(tokens, shares, strict=True)}

    def probabilities(self) -> dict[Unit, float]:
        groups = [(self._under(node), mass) for node, mass in self._mass.items()]
        return {unit: mass / len(units) for units, mass in groups for unit in units}

    def _under(self, node: Ids) -> list[Unit]:
        return [unit for unit, name in self._names.items() if name[: len(node)] == node]

    def _branches(self, node: Ids) -> dict[int, list[Unit]]:
        branches = defaultdict(list)
        for unit in self._under(node):
            branches[self._names[unit][len(node)]].append(unit)
        return branches


@torch.no_grad()
def score_next_arm(
    forward: FastForward, tokens: Tokens, prompts: Sequence[Prompt], earlier: Sequence[Action]
) -> list[dict[Unit, float]]:
    """For each prompt, how likely each legal unit is, after the units of the arms before."""
    said = [tokens.units(action) for action in earlier]
    trees = [UnitTree({u: tokens.unit(u, len(a)) for u in legal_after(a)}) for a in earlier]
    while stems := {i: s for i, tree in enumerate(trees) if (s := tree.next_stem()) is not None}:
        logits = forward.logits([prompts[i] for i in stems], [said[i] + stems[i] for i in stems])
        for (i, stem), row in zip(stems.items(), logits, strict=True):
            if not row.isfinite().all():
                raise ShowHarnessError(
                    "The model's scores are not finite, so its weights are damaged. Train it again."
                )
            trees[i].weigh(stem, row[len(said[i]) :].cpu())
    return [tree.probabilities() for tree in trees]
