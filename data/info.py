"""What a dataset holds, counted from its files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from showharness.data.episodes import read_episodes
from showharness.data.writer import unfinished
from showharness.types import Setup
from showharness.units import Unit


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


def describe(folder: Path) -> DatasetInfo:
    episodes = read_episodes(folder)
    steps = [step for episode in episodes for step in episode.steps(pictures=False)]
    actions = Counter(unit.value for step in steps for unit in step.action)
    successes = sum(episode.header.outcome.success for episode in episodes)
    left = len(unfinished(folder))
    sizes = sorted({step.move.step_m for step in steps})
    warnings = {
        "There are no episodes.": not episodes,
        f"A crash left {left} episode(s) unfinished: run `showharness data recover`.": left,
        f"Training skips {len(episodes) - successes} failed episode(s).": successes < len(episodes),
        "No step is DONE, so a policy cannot learn to stop.": steps and Unit.DONE not in actions,
        f"Step sizes are mixed: {', '.join(map(str, sizes))} m.": len(sizes) > 1,
    }
    return DatasetInfo(
        setup=episodes[0].header.setup if episodes else None,
        episodes=len(episodes),
        successes=successes,
        steps=len(steps),
        unfinished=left,
        actions=dict(actions.most_common()),
        tasks=dict(Counter(s.observation.task for s in steps if not s.observation.past)),
        sources=dict(Counter(step.source for step in steps)),
        results=dict(Counter(step.move.result for step in steps)),
        warnings=[text for text, applies in warnings.items() if applies],
    )
