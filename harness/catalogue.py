"""The commands that a planner may give to a policy: the subtasks in the policy's training data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Self

from showharness.data.episodes import require_episodes
from showharness.vlm.manifest import Manifest

MAX_CANDIDATES = 5
"""The number of likely next commands that the planner is shown."""
RANK_FUSION_OFFSET = 60
"""The usual constant k of reciprocal-rank fusion, in which each ranking adds 1 / (k + rank)."""
MAX_COMMANDS = 500
"""The most distinct commands that a catalogue may have."""


@dataclass(frozen=True)
class CommandCatalogue:
    """The subtasks of a dataset's successful episodes, with the order in which they came."""

    sequences: Mapping[str, Sequence[Sequence[str]]]
    """For each instruction, the commands of each of its episodes, in order."""

    @classmethod
    def read(cls, dataset: Path, manifest: Manifest | None) -> Self:
        """Read the catalogue from a dataset.

        Args:
            manifest: The description of the adapter (the fine-tuned weights), or None if the policy
                is not an adapter. With a manifest, only the episodes that the adapter was trained
                on are used, so that the adapter is never given a command that it has not seen.

        Raises:
            ValueError: If there are no commands, or too many.
        """
        trained_ids = manifest.trained_episode_ids if manifest else set()
        sequences: dict[str, list[list[str]]] = {}
        for episode in require_episodes(dataset):
            if not episode.header.outcome.success or (manifest and episode.id not in trained_ids):
                continue
            observations = [step.observation for step in episode.steps(pictures=False)]
            labels = [observation.subtask for observation in observations if observation.subtask]
            commands = [label for label, _ in groupby(labels)]  # merges equal labels in a row
            if commands:
                sequences.setdefault(observations[0].task, []).append(commands)

        if not sequences:
            problem = f"{dataset} has no successful episode with subtasks"
            if manifest:
                problem += " that the adapter learnt from, so commands would change its prompt"
            raise ValueError(f"{problem}. Label them in GUMI, or with `collect --subtasks`")
        catalogue = cls(sequences)
        if len(catalogue.commands) > MAX_COMMANDS:
            raise ValueError(
                f"{dataset} has over {MAX_COMMANDS} subtasks. Use the same words for similar ones"
            )
        return catalogue

    @property
    def commands(self) -> set[str]:
        """All distinct commands."""
        return set(chain.from_iterable(self._all_sequences()))

    def candidates(self, task: str, previous: str, excluded: str = "") -> list[str]:
        """Return the likeliest next commands, best first.

        Three rankings are combined by reciprocal-rank fusion: the commands with the same first word
        as `previous`, those that followed `previous` in the data, and all commands by frequency.

        Args:
            task: The instruction. If the catalogue has episodes with this instruction, only those
                are used.
            previous: The last command, or "" at the start of an episode.
            excluded: A command to leave out.
        """
        sequences = self.sequences.get(task) or self._all_sequences()
        frequency = Counter(chain.from_iterable(sequences))
        successors: Counter[str] = Counter()
        for sequence in sequences:
            pairs = pairwise(["", *sequence])
            successors.update(later for earlier, later in pairs if earlier == previous)
        same_verb: Counter[str] = Counter()
        for command in frequency:
            if command.split()[:1] == previous.split()[:1]:
                same_verb[command] = 2 if command == previous else 1  # `previous` ranks first

        scores = dict.fromkeys(frequency, 0.0)
        for counts in (same_verb, successors, frequency):
            for rank, command in enumerate(_ranked(counts), start=1):
                scores[command] += 1 / (RANK_FUSION_OFFSET + rank)
        scores.pop(excluded, None)
        return _ranked(scores)[:MAX_CANDIDATES]

    def _all_sequences(self) -> list[Sequence[str]]:
        return list(chain.from_iterable(self.sequences.values()))

    def __deepcopy__(self, _: object) -> Self:
        # Each episode gets a deep copy of the plugin. The catalogue never changes, so share it.
        return self


def _ranked(scores: Mapping[str, float]) -> list[str]:
    """Return the commands from the highest score down. Ties are in alphabetical order."""
    return sorted(scores, key=lambda command: (-scores[command], command))
