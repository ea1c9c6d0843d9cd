"""Decides whether a candidate harness file replaces the best one so far, the champion.

Candidates are chosen for their results on the development seeds, so a better result on those seeds
may be luck. A candidate is therefore promoted only if it also wins on unused seeds. That second
comparison is the confirmation.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from showharness.deploy.intervals import McNemarResult

PromotionVerdict = Literal["start", "no better", "unconfirmed", "promoted"]
"""The verdict on a candidate.

"start" marks the initial harness. "unconfirmed" means better on the development seeds, but not
clearly better on unused seeds.
"""
Successes = Sequence[bool]
"""Whether the episode succeeded, for each seed in order."""

SIGNIFICANCE_LEVEL = 0.05
"""The level of the one-sided McNemar test that a candidate must pass."""
ENOUGH_DIFFERING_SEEDS = 8
"""Confirmation stops once the candidate and the champion differ on this many seeds."""
MAX_CONFIRMATION_BLOCKS = 3
"""The most blocks of unused seeds that one candidate gets."""


def judge_candidate(
    candidate: Successes,
    champion: Successes,
    run_block: Callable[[int], tuple[Successes, Successes]],
) -> tuple[PromotionVerdict, McNemarResult | None]:
    """Return the verdict on a candidate, and its paired test if it got as far as confirmation.

    Args:
        candidate: The candidate's results on the development seeds.
        champion: The champion's results on the same seeds.
        run_block: Takes the index of a block of unused seeds, and returns the candidate's and the
            champion's results on it.
    """
    if sum(candidate) <= sum(champion):
        return "no better", None
    # The test counts only the seeds on which exactly one of the two succeeds. Near 100% success
    # there are few such seeds, so blocks are added until there are enough. This does not bias the
    # test, because the number of such seeds does not show who won them. The early stop does not
    # cause false promotions either, because it can only reject a candidate.
    candidate_successes: list[bool] = []
    champion_successes: list[bool] = []
    for block in range(MAX_CONFIRMATION_BLOCKS):
        candidate_block, champion_block = run_block(block)
        candidate_successes += candidate_block
        champion_successes += champion_block
        paired = paired_test(candidate_successes, champion_successes)
        candidate_wins, champion_wins = paired.only_first, paired.only_second
        if candidate_wins <= champion_wins:
            return "unconfirmed", paired
        if candidate_wins + champion_wins >= ENOUGH_DIFFERING_SEEDS:
            break
    one_sided_p_value = paired.p_value / 2
    if one_sided_p_value <= SIGNIFICANCE_LEVEL:
        return "promoted", paired
    return "unconfirmed", paired


def paired_test(first: Successes, second: Successes) -> McNemarResult:
    """Return McNemar's test of two harnesses' results on the same seeds."""
    return McNemarResult.from_outcomes(dict(enumerate(first)), dict(enumerate(second)))
