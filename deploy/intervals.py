"""Statistics of successes: a confidence interval, and a paired test of two policies."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

Key = TypeVar("Key", bound=Hashable)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson confidence interval of a success rate, as (low, high)."""
    from scipy.stats import binomtest  # slow to import

    interval = binomtest(successes, trials).proportion_ci(0.95, method="wilson")
    return float(interval.low), float(interval.high)


@dataclass(frozen=True)
class McNemarResult:
    """McNemar's test of two runs, on the layouts (starting scenes) that both of them tried."""

    pairs: int
    """The number of layouts that both runs tried."""
    only_first: int
    """The number of layouts on which the first run succeeded and the second failed."""
    only_second: int
    """The number of layouts on which the second run succeeded and the first failed."""
    p_value: float
    """The exact, two-sided p-value."""

    @classmethod
    def from_outcomes(cls, first: Mapping[Key, bool], second: Mapping[Key, bool]) -> Self:
        """Compare two runs. Each maps a layout, such as a seed, to whether its trial succeeded."""
        from scipy.stats import binomtest  # slow to import

        shared = first.keys() & second.keys()
        only_first = sum(1 for key in shared if first[key] and not second[key])
        only_second = sum(1 for key in shared if second[key] and not first[key])
        differing = only_first + only_second
        p_value = float(binomtest(only_first, differing).pvalue) if differing else 1.0
        return cls(len(shared), only_first, only_second, p_value)

    def __str__(self) -> str:
        return (
            f"Of {self.pairs} paired trial(s), only the first succeeded in {self.only_first} and "
            f"only the second in {self.only_second} (p = {self.p_value:.2g})."
        )
