"""How sure a count of successes is."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self, TypeVar

K = TypeVar("K", bound=Hashable)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    centre = successes + z**2 / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low, high = ((centre + side * spread) / (trials + z**2) for side in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0


@dataclass(frozen=True)
class Paired:
    """Two runs on the layouts that both tried."""

    pairs: int
    only_first: int
    only_second: int
    """How many of them the one succeeded on, and the other did not."""
    p_value: float
    """McNemar's exact test, two-sided."""

    @classmethod
    def of(cls, first: Mapping[K, bool], second: Mapping[K, bool]) -> Self:
        from scipy.stats import binomtest  # slow to import

        shared = first.keys() & second.keys()
        wins, losses = (
            sum(a[k] > b[k] for k in shared) for a, b in ((first, second), (second, first))
        )
        chance = float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
        return cls(len(shared), wins, losses, chance)

    def __str__(self) -> str:
        if not self.pairs:
            return "The two share no seed."
        return (
            f"Of {self.pairs} paired trial(s), only the first succeeded in {self.only_first} and "
            f"only the second in {self.only_second} (p = {self.p_value:.2g})."
        )
