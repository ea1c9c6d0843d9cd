"""Counts a dataset's labels, and warns of labels that would harm training.

A step's label is one unit for each arm. A unit is a discrete action, such as `MV_LEFT`.
"""

from collections import Counter
from collections.abc import Sequence

from showharness.data.episodes import Episode
from showharness.data.subtask_counts import SubtaskCounter
from showharness.dithering import is_oscillating
from showharness.units import ROTATIONS, TRANSLATIONS, Unit

COLUMNS = ("task", "subtask", "action", "executed", "step_m", "result", "source")
MAX_OSCILLATING_SHARE = 0.02
"""A warning is given if more than this fraction of all steps go back and forth. A careful operator
corrects an overshoot, but seldom has to correct the correction."""


class LabelCounter:
    """Counts the labels of a dataset, one episode at a time, so that memory use stays low."""

    def __init__(self) -> None:
        self.units = Counter[str]()
        self.tasks = Counter[str]()
        self.subtasks = SubtaskCounter()
        self.sources = Counter[str]()
        self.results = Counter[str]()
        self.failed: list[int] = []
        """The numbers of the failed episodes."""
        self._without_done: list[int] = []
        self._oscillations = Counter[int]()
        self._step_sizes = Counter[float]()

    def add(self, number: int, episode: Episode) -> None:
        """Count an episode's steps. The warnings name the episode by `number`."""
        rows = episode.table(COLUMNS).to_pydict()
        self.units.update(unit for action in rows["action"] for unit in action)
        self.tasks.update(rows["task"][:1])
        self.subtasks.add(rows["subtask"])
        self.sources.update(rows["source"])
        self.results.update(rows["result"])
        self._step_sizes.update(round(size, 6) for size in rows["step_m"])
        if not episode.header.outcome.success:
            self.failed.append(number)
        elif not any(Unit.DONE in action for action in rows["action"]):
            self._without_done.append(number)
        for arm in range(episode.header.setup.arms):
            # If `collect --noise` executed a random unit in place of the label, the demonstrator
            # made no mistake. So such a step counts as `STILL`.
            units = [
                Unit(label[arm]) if label == executed else Unit.STILL
                for label, executed in zip(rows["action"], rows["executed"], strict=True)
            ]
            self._oscillations[number] += _count_oscillations(units)

    def warnings(self) -> list[str]:
        """Return a sentence for each problem in the episodes that were added."""
        warnings = []
        if self.failed:
            failed = describe_episodes(self.failed)
            warnings.append(f"Training skips failed {failed}, except for any corrections.")
        if Unit.DONE not in self.units:
            warnings.append("No step is DONE, so a policy cannot learn to stop.")
        elif self._without_done:
            warnings.append(
                f"There is no DONE in successful {describe_episodes(self._without_done)}."
            )
        oscillations = self._oscillations.total()
        if oscillations > MAX_OSCILLATING_SHARE * self.sources.total():
            worst = [number for number, count in self._oscillations.most_common() if count]
            warnings.append(
                f"{oscillations:,} steps go back and forth, as in left, right, left, and a policy "
                f"will copy that. Look at {describe_episodes(worst)}."
            )
        if len(self._step_sizes) > 1:
            counts = self._step_sizes.most_common()
            sizes = ", ".join(f"{100 * size:g} cm ({count:,})" for size, count in counts)
            warnings.append(f"Step sizes are mixed, but a policy uses only one size: {sizes}.")
        optional = (Unit.DONE, Unit.STILL)
        missing = [unit for unit in Unit if unit not in self.units and unit not in optional]
        if missing:
            warnings.append(f"Never shown, so a policy will not learn them: {', '.join(missing)}.")
        return warnings + self.subtasks.warnings()


def describe_episodes(numbers: Sequence[int], most: int = 8) -> str:
    """Return a text such as `episodes 1, 4 and 12 more`, which lists at most `most` numbers."""
    noun = "episode" if len(numbers) == 1 else "episodes"
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"{noun} {', '.join(map(str, numbers[:most]))}{rest}"


def _count_oscillations(units: Sequence[Unit]) -> int:
    """Count the sequences of three moves such as left, right, left.

    Grasp, release, grasp is not counted, because that is a second try at a grasp.
    """
    triples = zip(units, units[1:], units[2:], strict=False)
    return sum(
        1 for triple in triples if triple[0] in TRANSLATIONS + ROTATIONS and is_oscillating(triple)
    )
