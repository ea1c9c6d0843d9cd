"""The commands that an executor knows: the subtasks of its training data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Self

from showharness.data.episodes import require_episodes
from showharness.vlm.manifest import Manifest

CANDIDATES, FUSION = 5, 60
"""Reciprocal-rank fusion adds up 1 / (FUSION + rank)."""
MAX_COMMANDS = 500


@dataclass(frozen=True)
class Catalogue:
    runs: Mapping[str, Sequence[Sequence[str]]]
    """By instruction, each successful episode's commands in order."""

    @classmethod
    def read(cls, dataset: Path, manifest: Manifest | None) -> Self:
        """For a tuned executor, only the episodes that it learnt from count."""
        learnt = manifest.learnt_ids if manifest else set()
        runs: dict[str, list[list[str]]] = {}
        for episode in require_episodes(dataset):
            if episode.header.outcome.success and (not manifest or episode.id in learnt):
                seen = [step.observation for step in episode.steps(pictures=False)]
                if commands := [name for name, _ in groupby(s.subtask for s in seen if s.subtask)]:
                    runs.setdefault(seen[0].task, []).append(commands)
        if not runs:
            among = " that the adapter learnt from, so commands would change its prompt"
            raise ValueError(
                f"{dataset} has no successful episode with subtasks{among * bool(manifest)}. "
                "Label them in GUMI, or with `collect --subtasks`"
            )
        if len((catalogue := cls(runs)).commands) > MAX_COMMANDS:
            raise ValueError(f"{dataset} has over {MAX_COMMANDS} subtasks. Word like ones alike")
        return catalogue

    @property
    def commands(self) -> set[str]:
        return {command for runs in self.runs.values() for run in runs for command in run}

    def candidates(self, task: str, previous: str, barred: str = "") -> list[str]:
        """The best next commands, from episodes with this instruction if there are any."""
        runs = self.runs.get(task) or [run for own in self.runs.values() for run in own]
        frequency = Counter(command for run in runs for command in run)
        successors = Counter(b for run in runs for a, b in pairwise(["", *run]) if a == previous)
        verb = previous.split()[:1]
        skill = Counter({c: 1 + (c == previous) for c in frequency if c.split()[:1] == verb})
        scores = dict.fromkeys(frequency, 0.0)
        for counts in (skill, successors, frequency):
            for rank, command in enumerate(sorted(counts, key=lambda c: (-counts[c], c)), 1):
                scores[command] += 1 / (FUSION + rank)
        return sorted(scores.keys() - {barred}, key=lambda c: (-scores[c], c))[:CANDIDATES]

    def __deepcopy__(self, _: object) -> Self:
        return self
