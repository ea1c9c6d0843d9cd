"""From the ways in which episodes failed to changes that might mend them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from showharness.improve.evolve.evidence import Divergence, Symptom
from showharness.units import Unit

Change = dict[str, Any]
MARGIN_M = 0.005
PLUGINS: dict[Symptom, list[Change]] = {
    "carries nothing": [{"recovery": {"tries": 10}}],
    "missed grasp": [{"recovery": {"tries": 10, "rise": 2}}],
    "blocked": [{"guard": {"tries": 30}}],
    "dithering": [{"guard": {"tries": 30, "patience": 3}}],
    "slow": [{"adaptive_step": {}}, {"guard": {"tries": 30}}],
}


@dataclass(frozen=True)
class Remedy:
    symptom: Symptom
    change: Change

    def __str__(self) -> str:
        ((name, table),) = self.change.items()
        keys = table[0] if name == "rules" else table
        told = ", ".join(f"{k} {' '.join(v) if k == 'do' else v}" for k, v in keys.items())
        return f"Against {self.symptom}: {'a rule' if name == 'rules' else name} ({told or 'on'})"


def remedies(failures: Sequence[Divergence]) -> list[Remedy]:
    """Kinds of failure take turns, the commonest first."""
    kinds = Counter((f.symptom, f.arm, f.gripper) for f in failures)
    alike = (
        [f for f in failures if (f.symptom, f.arm, f.gripper) == k] for k, _ in kinds.most_common()
    )
    turns = zip_longest(*(list(_against(own)) for own in alike))
    return list({str(remedy): remedy for turn in turns for remedy in turn if remedy}.values())


def _against(alike: Sequence[Divergence]) -> Iterator[Remedy]:
    first, trigger = alike[0], _trigger(alike)
    own: Change = {"arm": first.arm} if first.arm else {}
    rules = [
        {"rules": [own | {"gripper": first.gripper} | trigger | {"do": list(map(str, script))}]}
        for script in _scripts(alike)
        if trigger
    ]
    for change in [*rules[:1], *PLUGINS.get(first.symptom, ()), *rules[1:]]:
        yield Remedy(first.symptom, change)


def _scripts(alike: Sequence[Divergence]) -> Iterator[list[Unit]]:
    """Mostly, what the expert most often wanted there."""
    symptom = alike[0].symptom
    if symptom == "dithering" or alike[0].wanted is None:  # another height may settle it
        yield from ([Unit.MV_DOWN], [Unit.MV_DOWN] * 2, [Unit.MV_UP])
    wanted = Counter(
        f.wanted for f in alike if f.wanted and f.wanted not in (Unit.STILL, Unit.DONE)
    )
    for unit, _ in wanted.most_common(2):
        if symptom == "blocked" and unit is not Unit.MV_UP:
            yield [Unit.MV_UP, unit, Unit.MV_DOWN]
        then = [Unit.GRASP] if symptom == "missed grasp" and unit.shift else []
        yield from ([unit] * count + then for count in ((1, 2, 4) if unit.shift else (1,)))


def _trigger(alike: Sequence[Divergence]) -> Change:
    """Only what an arm can tell."""
    heights, did = [failure.height for failure in alike], Counter(f.did for f in alike)
    low, high = round(max(0, min(heights) - MARGIN_M), 3), round(max(heights) + MARGIN_M, 3)
    proposes = {"proposes": str(did.most_common(1)[0][0])}
    triggers: dict[Symptom, Change] = {
        "early DONE": proposes | ({"below": high} if alike[0].gripper == "holding" else {}),
        "early release": proposes | {"above": low},
        "missed grasp": proposes,
        "blocked": {"blocked": True},
        "dithering": {"idle": 3, "above": low},
    }
    return triggers.get(alike[0].symptom, {})
