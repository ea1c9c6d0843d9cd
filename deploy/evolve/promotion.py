"""When a candidate replaces the champion."""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.deploy.intervals import Paired

Verdict = Literal["start", "no better", "unconfirmed", "promoted"]
Wins = Sequence[bool]
ALPHA = 0.05
"""One-sided. Candidates are chosen on the development seeds, so a lead there proves nothing, and
the confirmation alone must keep noise out."""
FEWEST_SEEDS = 5
"""With fewer for the confirmation, not even winning them all would pass."""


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
