"""When a candidate replaces the champion."""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.deploy.intervals import Paired

Verdict = Literal["start", "no better", "unconfirmed", "promoted"]
Wins = Sequence[bool]
ALPHA = 0.05
"""One-sided. Candidates are chosen on the development seeds, so a lead there proves nothing, and
the confirmation alone must keep noise out."""
TELLING, BLOCKS = 8, 3
"""Only the seeds on which the two differ tell anything, and near the ceiling there are few. So
blocks of seeds are added until this many differ. The test stays exact, as that count does not
depend on who won them, and to stop when a candidate is not ahead can only promote fewer."""
FEWEST_SEEDS = 2
"""With fewer in a block, not even winning them all would pass."""


def judge(
    candidate: Wins, champion: Wins, confirm: Callable[[int], tuple[Wins, Wins]]
) -> tuple[Verdict, Paired | None]:
    """`confirm` plays the two on a numbered block of seeds that nothing has been chosen on."""
    if sum(candidate) <= sum(champion):
        return "no better", None
    ours: list[bool] = []
    theirs: list[bool] = []
    for first, second in map(confirm, range(BLOCKS)):
        ours += first
        theirs += second
        paired = paired_wins(ours, theirs)
        if paired.only_first <= paired.only_second:
            return "unconfirmed", paired
        if paired.only_first + paired.only_second >= TELLING:
            break
    return "promoted" if paired.p_value / 2 <= ALPHA else "unconfirmed", paired


def paired_wins(first: Wins, second: Wins) -> Paired:
    return Paired.of(dict(enumerate(first)), dict(enumerate(second)))
