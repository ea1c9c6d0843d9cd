"""What a dataset holds, counted from its files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from showharness.data.camera_faults import camera_warnings
from showharness.data.episodes import locate, read_episodes
from showharness.data.journal import unfinished
from showharness.data.tally import Tally
from showharness.types import Setup


@dataclass(frozen=True)
class DatasetInfo:
    setup: Setup | None
    episodes: int
    successes: int
    steps: int
    unfinished: int
    actions: dict[str, int]
    """Labels, over all arms."""
    tasks: dict[str, int]
    """Episodes by instruction."""
    sources: dict[str, int]
    results: dict[str, int]
    warnings: list[str]


def describe(dataset: Path) -> DatasetInfo:
    folder = locate(dataset)
    episodes, tally = read_episodes(folder), Tally()
    for number, episode in enumerate(episodes):
        tally.add(number, episode)
    left = len(unfinished(folder))
    crash = f"A crash left {left} episode(s) unfinished: run `showharness data recover`."
    found = (
        [*tally.warnings(), *camera_warnings(episodes)] if episodes else ["There are no episodes."]
    )
    return DatasetInfo(
        setup=episodes[0].header.setup if episodes else None,
        episodes=len(episodes),
        successes=len(episodes) - len(tally.failed),
        steps=tally.sources.total(),
        unfinished=left,
        actions=_ranked(tally.units),
        tasks=_ranked(tally.tasks),
        sources=_ranked(tally.sources),
        results=_ranked(tally.results),
        warnings=[crash, *found] if left else found,
    )


def _ranked(counts: Counter[str]) -> dict[str, int]:
    return dict(counts.most_common())
