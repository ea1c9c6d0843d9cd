"""When a candidate replaces the champion."""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.deploy.intervals import Paired

Verdict = Literal["start", "no better", "unconfirmed", "promoted"]
Wins = Sequence[bool]
ALPHA = 0.1
"""One-sided. A candidate that differs by noise alone is ahead on the development seeds at most
half of the time, and the confirmation seeds are independent, so at most 5% are promoted."""


def judge(
    candidate: Wins, champion: Wins, confirm: Callable[[], tuple[Wins, Wins]]
) -> tuple[Verdict, Paired | None]:
    """`confirm` plays the two on seeds that nothing has been chosen on."""
    if sum(candidate) <= sum(champion):
        return "no better", None
    paired = paired_wins(*confirm())
    holds = paired.only_first > paired.only_second and paired.p_value / 2 <= ALPHA
    return "promoted" if holds else "unconfirmed", paired


def paired_wins(first: Wins, second: Wins) -> Paired:
    return Paired.of(dict(enumerate(first)), dict(enumerate(second)))
