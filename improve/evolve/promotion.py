"""Decides whether a candidate replaces the champion.

Candidates are chosen for their results on the development seeds, so a lead there proves nothing.
Only the confirmation, on fresh seeds, keeps a lucky candidate from being promoted.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.deploy.intervals import McNemarResult

PromotionVerdict = Literal["start", "no better", "unconfirmed", "promoted"]
"""The initial harness gets "start". An "unconfirmed" one led only on the development seeds."""
Successes = Sequence[bool]
"""Whether the episode succeeded, for each seed in order."""

SIGNIFICANCE_LEVEL = 0.05
"""The level of the one-sided McNemar test that a candidate must pass."""
ENOUGH_DIFFERING_SEEDS = 8
"""Confirmation stops once the candidate and the champion differ on this many seeds."""
MAX_CONFIRMATION_BLOCKS = 3
"""The most blocks of fresh seeds that one candidate gets."""


def judge_candidate(
    candidate: Successes,
    champion: Successes,
    run_block: Callable[[int], tuple[Successes, Successes]],
) -> tuple[PromotionVerdict, McNemarResult | None]:
    """Return the verdict on a candidate, and its paired test if it got as far as confirmation.

    Args:
        candidate: The candidate's results on the development seeds.
        champion: The champion's results on the same seeds.
        run_block: Takes the index of a block of fresh seeds, and returns the candidate's and the
            champion's results on it.
    """
    if sum(candidate) <= sum(champion):
        return "no better", None
    # Only the seeds on which the two differ are evidence, and near 100% success there are few. So
    # blocks are added until enough differ. The test stays exact, because that count does not depend
    # on who won those seeds. Stopping early when the candidate is not ahead can only promote fewer.
    candidate_fresh: list[bool] = []
    champion_fresh: list[bool] = []
    for block in range(MAX_CONFIRMATION_BLOCKS):
        candidate_block, champion_block = run_block(block)
        candidate_fresh += candidate_block
        champion_fresh += champion_block
        paired = paired_test(candidate_fresh, champion_fresh)
        if paired.only_first <= paired.only_second:
            return "unconfirmed", paired
        if paired.only_first + paired.only_second >= ENOUGH_DIFFERING_SEEDS:
            break
    one_sided_p_value = paired.p_value / 2
    if one_sided_p_value <= SIGNIFICANCE_LEVEL:
        return "promoted", paired
    return "unconfirmed", paired


def paired_test(first: Successes, second: Successes) -> McNemarResult:
    """Return McNemar's test of two harnesses' results on the same seeds."""
    return McNemarResult.from_outcomes(dict(enumerate(first)), dict(enumerate(second)))
