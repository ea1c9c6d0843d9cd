"""What an evaluation found."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

from showharness.data.schema import EndReason


@dataclass(frozen=True)
class Trial:
    seed: int
    success: bool
    end_reason: EndReason
    steps: int


@dataclass(frozen=True)
class Report:
    episodes: int
    successes: int
    success_rate: float
    interval: tuple[float, float]
    """Wilson's, at 95%."""
    end_reasons: dict[str, int]
    trials: list[Trial]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        episodes, successes = len(trials), sum(trial.success for trial in trials)
        reasons: Counter[str] = Counter(trial.end_reason for trial in trials)
        interval = wilson_interval(successes, episodes)
        return cls(episodes, successes, successes / episodes, interval, dict(reasons), list(trials))

    @property
    def headline(self) -> str:
        low, high = self.interval
        return (
            f"{self.successes} of {self.episodes} succeeded: {self.success_rate:.0%} "
            f"(95% interval {low:.0%} to {high:.0%})"
        )

    def __str__(self) -> str:
        reasons = ", ".join(f"{name} {count}" for name, count in self.end_reasons.items())
        early = self.end_reasons.get("done", 0) - self.successes
        remark = f" ({early} said DONE with the task undone)" if early else ""
        return f"{self.headline}\nEnded by: {reasons}{remark}"


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    centre = successes + z**2 / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low, high = ((centre + side * spread) / (trials + z**2) for side in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0
