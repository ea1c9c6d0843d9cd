"""Formats a run as text: the tree of its candidates, each round's score, and its result.

The docstring of the `evolve` package defines *candidate*, *probe* and the three sets of seeds.
"""

from collections.abc import Iterator

from showharness.improve.evolve.folder import EvolutionSummary, HeldOutResult
from showharness.improve.evolve.history import Candidate

BAR_WIDTH = 20
"""The number of characters in the bar that shows a success rate."""


def format_log(summary: EvolutionSummary) -> str:
    """Return the text that `evolve log` prints."""
    lines = list(_tree_lines(summary.candidates, parent=None, indent=""))
    lines += ["", "Round  Development seeds"]
    lines += [_score_line(candidate) for candidate in summary.candidates]
    lines += ["", _format_result(summary.result) if summary.result else "The run has not ended."]
    return "\n".join(lines)


def _tree_lines(candidates: list[Candidate], parent: int | None, indent: str) -> Iterator[str]:
    """Yield a line for each descendant of `parent`.

    A star marks each candidate that was promoted, which means that it became the best candidate.
    """
    children = [candidate for candidate in candidates if candidate.parent == parent]
    for child in children:
        if parent is None:
            branch, child_indent = "", ""
        elif child is children[-1]:
            branch, child_indent = "`- ", "   "
        else:
            branch, child_indent = "|- ", "|  "
        star = "*" if child.verdict == "promoted" else ""
        yield f"{indent}{branch}{child.number}{star} {child.hypothesis}"
        yield from _tree_lines(candidates, child.number, indent + child_indent)


def _score_line(candidate: Candidate) -> str:
    filled_width = round(BAR_WIDTH * candidate.successes / candidate.episodes)
    bar = ("#" * filled_width).ljust(BAR_WIDTH, ".")
    score = f"{candidate.successes} of {candidate.episodes}, {candidate.verdict}"
    line = f"{candidate.number:>5}  {bar} {score}"
    paired = candidate.confirmation
    if paired:
        line += f" (on fresh seeds it won {paired.only_first}, lost {paired.only_second})"
    return line


def _format_result(result: HeldOutResult) -> str:
    low, high = result.interval
    spent = result.spent
    return (
        f"{result.why} The search took {spent.episodes:,} episodes, {spent.probes:,} probes, "
        f"{spent.steps:,} steps, {spent.tokens:,} tokens and {spent.minutes:.0f} minutes.\n"
        f"On held-out seeds, candidate {result.champion} succeeded in {result.successes} of "
        f"{result.episodes} (95% interval {low:.0%} to {high:.0%}), and the initial harness in "
        f"{result.start_successes} (p = {result.paired.p_value:.2g})."
    )
