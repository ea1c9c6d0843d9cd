"""Counts what a dataset holds, and warns of problems. This is `showharness data info`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from showharness.data.camera_faults import camera_warnings
from showharness.data.episodes import locate_dataset, read_episodes
from showharness.data.journal import unfinished_journals
from showharness.data.label_counts import LabelCounter
from showharness.data.relabel_record import has_unfinished_relabel
from showharness.data.subtask_counts import SubtaskCount
from showharness.types import Setup


@dataclass(frozen=True)
class DatasetInfo:
    """The counts and warnings for a dataset. Each dictionary has its largest count first."""

    setup: Setup | None
    """The arms and cameras, or None if there are no episodes."""
    episodes: int
    successes: int
    steps: int
    unfinished: int
    """The number of episodes that a crash left unsaved."""
    actions: dict[str, int]
    """How often each unit (an action such as `MV_LEFT`) is a training label, summed over all
    arms."""
    tasks: dict[str, int]
    """The number of episodes for each instruction."""
    subtasks: dict[str, SubtaskCount]
    """The numbers of episodes and of steps that have each subtask."""
    sources: dict[str, int]
    """The number of steps that each source labelled, such as `human` or `expert`."""
    results: dict[str, int]
    """The number of steps with each result, such as `ok` or `refused`."""
    warnings: list[str]

    def summary(self) -> str:
        """Return the text to show to the user."""
        totals = f"{self.episodes:,} episodes ({self.successes:,} successful), {self.steps:,} steps"
        if self.setup:
            totals += f", for {self.setup}"
        lines = [
            totals,
            *_format_counts("Episodes by task", self.tasks),
            *_format_subtasks(self.subtasks),
            *_format_counts("Units", self.actions),
            *_format_counts("Steps by source", self.sources),
            *_format_counts("Steps by result", self.results),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(lines)


def describe_dataset(dataset: Path) -> DatasetInfo:
    """Return the counts and warnings for a dataset folder or Hub id."""
    folder = locate_dataset(dataset)
    episodes = read_episodes(folder)
    counts = LabelCounter()
    for number, episode in enumerate(episodes):
        counts.add(number, episode)

    warnings = []
    unfinished_count = len(unfinished_journals(folder))
    if unfinished_count:
        warnings.append(
            f"A crash left {unfinished_count} episode(s) unfinished: "
            "run `showharness data recover`."
        )
    if has_unfinished_relabel(folder):
        warnings.append(
            "A `showharness data relabel` has not finished: run it again, or run it with --undo."
        )
    if episodes:
        warnings += counts.warnings()
        warnings += camera_warnings(episodes)
    else:
        warnings.append("There are no episodes.")

    return DatasetInfo(
        setup=episodes[0].header.setup if episodes else None,
        episodes=len(episodes),
        successes=len(episodes) - len(counts.failed),
        steps=counts.sources.total(),
        unfinished=unfinished_count,
        actions=_largest_first(counts.units),
        tasks=_largest_first(counts.tasks),
        subtasks=counts.subtasks.counts(),
        sources=_largest_first(counts.sources),
        results=_largest_first(counts.results),
        warnings=warnings,
    )


def _largest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(counts.most_common())


def _format_subtasks(counts: Mapping[str, SubtaskCount]) -> list[str]:
    rows = [f"{count.episodes:>9,} {count.steps:>7,}  {name}" for name, count in counts.items()]
    return ["Episodes and steps by subtask", *rows] if rows else []


def _format_counts(title: str, counts: Mapping[str, int]) -> list[str]:
    """Return the lines of a table of counts and percentages, or no lines if it is empty."""
    total = sum(counts.values())
    rows = [f"{count:>9,} {count / total:>5.0%}  {name}" for name, count in counts.items()]
    return [title, *rows] if rows else []
