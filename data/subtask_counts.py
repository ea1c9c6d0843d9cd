"""Counts a dataset's subtasks, and finds those that differ only in their spelling."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations

MIN_WORD_SIMILARITY = 0.85
"""Two words are spellings of one word if they have this share of their letters in common. "across"
and "accross" have 0.92, and "block" and "black" have 0.8."""
MAX_COMPARED_SUBTASKS = 500
"""Spellings are compared only up to this many subtasks, which is also the most for a planner."""


@dataclass(frozen=True)
class SubtaskCount:
    """How many episodes and steps have one subtask."""

    episodes: int
    steps: int


class SubtaskCounter:
    """Counts the subtasks of a dataset, one episode at a time."""

    def __init__(self) -> None:
        self._episodes = Counter[str]()
        self._steps = Counter[str]()

    def add(self, subtasks: Sequence[str]) -> None:
        """Count an episode, given each step's subtask. An empty subtask is not counted."""
        steps = Counter(filter(None, subtasks))
        self._steps.update(steps)
        self._episodes.update(steps.keys())

    def counts(self) -> dict[str, SubtaskCount]:
        """Return each subtask's counts. The subtask with the most episodes is first."""
        episodes = self._episodes.most_common()
        return {name: SubtaskCount(count, self._steps[name]) for name, count in episodes}

    def warnings(self) -> list[str]:
        """Return a sentence for each pair of subtasks of which one may be a typing mistake."""
        names = list(self.counts())
        if len(names) > MAX_COMPARED_SUBTASKS:
            return []
        return [
            f"The subtask {rare!r}, in {self._episodes[rare]:,} episode(s), is spelt almost like "
            f"{common!r}, in {self._episodes[common]:,}. If they mean the same, use "
            "`showharness data relabel --rename-subtask`."
            for rare, common in _other_spellings(names).items()
        ]


def _other_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first earlier name that differs only in the spelling of one word.

    Capital letters and punctuation are ignored.
    """
    with_same_other_words = defaultdict(list)
    for name in names:
        for other_words, word in _leave_out_each_word(name):
            with_same_other_words[other_words].append((name, word))
    spellings: dict[str, str] = {}
    for group in with_same_other_words.values():
        for (earlier, earlier_word), (later, later_word) in combinations(group, 2):
            if _is_same_word(earlier_word, later_word):
                spellings.setdefault(later, earlier)
    return spellings


def _leave_out_each_word(name: str) -> Iterator[tuple[tuple[str, ...], str]]:
    words = re.findall(r"[-+]?\w+", name.casefold())
    for index, word in enumerate(words):
        yield (*words[:index], "", *words[index + 1 :]), word


def _is_same_word(first: str, second: str) -> bool:
    if not (first + second).isalpha():  # two numbers are never spellings of each other
        return first == second
    is_as_long = abs(len(first) - len(second)) <= 1  # "unfasten" is not "fasten"
    return is_as_long and SequenceMatcher(None, first, second).ratio() >= MIN_WORD_SIMILARITY
