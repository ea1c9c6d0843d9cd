"""A run, as text: the graph of its candidates, with the score by round."""

from collections.abc import Iterator

from showharness.improve.evolve.folder import Ending, Story
from showharness.improve.evolve.history import Candidate

BAR = 20


def drawn(story: Story) -> str:
    lines = list(_graph(story.candidates, None, ""))
    lines += ["", "Round  Development seeds"]
    for c in story.candidates:
        bar = ("#" * round(BAR * c.successes / c.episodes)).ljust(BAR, ".")
        check = c.confirmation
        fresh = (
            f" (on fresh seeds it won {check.only_first}, lost {check.only_second})"
            if check
            else ""
        )
        lines.append(f"{c.number:>5}  {bar} {c.successes} of {c.episodes}, {c.verdict}{fresh}")
    return "\n".join([*lines, "", _ended(story.ending) if story.ending else "It has not ended."])


def _graph(candidates: list[Candidate], parent: int | None, indent: str) -> Iterator[str]:
    children = [candidate for candidate in candidates if candidate.parent == parent]
    for child in children:
        fork, below = ("`- ", "   ") if child is children[-1] else ("|- ", "|  ")
        if parent is None:
            fork = below = ""
        star = "*" * (child.verdict == "promoted")
        yield f"{indent}{fork}{child.number}{star} {child.hypothesis}"
        yield from _graph(candidates, child.number, indent + below)


def _ended(end: Ending) -> str:
    (low, high), spent = end.interval, end.spent
    return (
        f"{end.why} The search took {spent.episodes:,} episodes, {spent.probes:,} probes, "
        f"{spent.steps:,} steps, {spent.tokens:,} tokens and {spent.minutes:.0f} minutes.\n"
        f"On held-out seeds, candidate {end.champion} succeeded in {end.successes} of "
        f"{end.episodes} (95% interval {low:.0%} to {high:.0%}), and the start in "
        f"{end.start_successes} (p = {end.paired.p_value:.2g})."
    )
