"""Describes each episode of a dataset in one line. This is `showharness data list`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from showharness.data.doubts import find_doubts
from showharness.data.episode_facts import EpisodeFacts
from showharness.data.episodes import read_episodes
from showharness.data.schema import EndReason, PolicyOrigin


@dataclass(frozen=True)
class ListedEpisode:
    """One line of the list."""

    number: int
    id: str
    steps: int
    outcome: Literal["success", "failure"]
    end_reason: EndReason
    task: str
    """The instruction. A twin has several, and this is its first."""
    doubts: list[str]
    """The reasons to look at the episode before training on it."""
    rig: str | None
    policy: PolicyOrigin | None


def list_episodes(dataset: Path) -> list[ListedEpisode]:
    """Return a line for each episode of a dataset folder or Hub id, oldest first."""
    episodes = [EpisodeFacts.read(episode) for episode in read_episodes(dataset)]
    return [
        ListedEpisode(
            number=number,
            id=facts.episode.id,
            steps=facts.steps,
            outcome="success" if facts.episode.header.outcome.success else "failure",
            end_reason=facts.episode.header.outcome.end_reason,
            task=facts.task,
            doubts=doubts,
            rig=facts.episode.header.rig,
            policy=facts.episode.header.policy,
        )
        for number, (facts, doubts) in enumerate(zip(episodes, find_doubts(episodes), strict=True))
    ]


def format_listing(episodes: Sequence[ListedEpisode], total: int) -> str:
    """Return a table of the episodes, and a last line that counts them.

    Args:
        total: The number of episodes in the dataset, including those that are not shown.
    """
    id_width = max((len(episode.id) for episode in episodes), default=0)
    heading = f"{'No.':>6}  {'Id':<{id_width}}  Steps  Outcome  Instruction [doubts]"
    lines = [heading, *(_format_line(episode, id_width) for episode in episodes)]
    doubtful = sum(bool(episode.doubts) for episode in episodes)
    totals = f"{total:,} episode(s), {doubtful:,} doubtful."
    return "\n".join([*lines, totals]) if episodes else totals


def _format_line(episode: ListedEpisode, id_width: int) -> str:
    mark, doubts = ("?", f"  [{'; '.join(episode.doubts)}]") if episode.doubts else (" ", "")
    return (
        f"{mark}{episode.number:>5}  {episode.id:<{id_width}}  {episode.steps:>5}  "
        f"{episode.outcome}  {episode.task}{doubts}"
    )
