"""Finds the episodes that a person should look at before training on them.

A success is compared with its *peers*, which are the other successes of the same task. Twins and
copies are never peers, because they would count one episode twice.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from showharness.data.episode_facts import EpisodeFacts

ENOUGH_PEERS = 4
"""With fewer peers than this, a wider meaning of "the same task" is tried."""
MIN_PEERS = 2
"""With fewer peers than this, an episode is not compared."""
SHORT_DEVIATIONS = 3
"""An episode is short if it is this many median absolute deviations below the median length. In
some tasks, the length depends much on the layout."""
SHORT_SHARES = 0.25, 0.5
"""The limit for a short episode is kept between these shares of the median length."""
HOLDING_SHARE = 0.5
"""A task needs a grasp if at least this share of the peers hold something."""
HOLDING_SHARE_IF_CONFIRMED = 0.95
"""The same share for a success that a simulator confirmed. Some tasks can be done in both ways."""
GRASP_VERBS = ("fetch", "grab", "grasp", "hand", "insert", "lift", "pick", "place", "put", "stack")
"""An instruction that begins with one of these words needs a grasp, even if it has no peers."""


@dataclass(frozen=True)
class _TaskNorm:
    """What is usual in the successes of one task."""

    peers: int
    """The number of successes, less the one that is being judged."""
    holding: int
    """The number of successes in which a gripper held something."""
    steps: float
    """The median number of steps."""
    min_steps: float
    min_length_m: float

    @classmethod
    def of(cls, successes: Sequence[EpisodeFacts]) -> Self:
        steps = [facts.steps for facts in successes]
        return cls(
            peers=len(successes) - 1,
            holding=sum(facts.grip == "holding" for facts in successes),
            steps=median(steps),
            min_steps=_shortest_usual(steps),
            min_length_m=_shortest_usual([facts.length_m for facts in successes]),
        )


def find_doubts(episodes: Sequence[EpisodeFacts]) -> list[list[str]]:
    """Return the doubts about each episode of a dataset. Each is a kind, a colon and a reason."""
    originals = _find_originals(episodes)
    successes = {
        number: facts
        for number, facts in enumerate(episodes)
        if facts.episode.header.outcome.success and not facts.is_twin and number not in originals
    }
    norms = _find_norms(list(successes.values()))
    doubts = []
    for number, facts in enumerate(episodes):
        found = [_disagreement(facts)]
        if number in successes:
            norm = _choose_norm([norms[key] for key in _task_keys(facts)])
            found += [_shortness(facts, norm), _missing_grasp(facts, norm)]
        if number in originals:
            found.append(f"copy: it repeats episode {originals[number]}")
        doubts.append([doubt for doubt in found if doubt])
    return doubts


def _find_originals(episodes: Sequence[EpisodeFacts]) -> dict[int, int]:
    """Return the number of each copy's original, by the number of the copy."""
    first_with_key: dict[Hashable, int] = {}
    originals = {}
    # A file that still has its recorded name is the original, even if a copy sorts before it.
    is_renamed = [facts.recorded_id != facts.episode.id for facts in episodes]
    for number in sorted(range(len(episodes)), key=is_renamed.__getitem__):
        facts = episodes[number]
        for key in (facts.recorded_id, (facts.fingerprint, facts.is_twin)):
            if first_with_key.setdefault(key, number) != number:
                originals[number] = first_with_key[key]
    return originals


def _task_keys(facts: EpisodeFacts) -> list[Hashable]:
    """Return the meanings of "the same task", narrowest first.

    They are the same instruction, the same first word, and the same simulated task. The wider ones
    are for instructions that name other objects in each layout.
    """
    name = facts.episode.header.task_name
    keys: list[Hashable] = [("instruction", name, facts.task), ("verb", name, facts.verb)]
    return [*keys, name] if name else keys


def _find_norms(successes: Sequence[EpisodeFacts]) -> dict[Hashable, _TaskNorm]:
    groups = defaultdict(list)
    for facts in successes:
        for key in _task_keys(facts):
            groups[key].append(facts)
    return {key: _TaskNorm.of(group) for key, group in groups.items()}


def _choose_norm(norms: Sequence[_TaskNorm]) -> _TaskNorm:
    return next((norm for norm in norms if norm.peers >= ENOUGH_PEERS), norms[-1])


def _shortest_usual(lengths: Sequence[float]) -> float:
    middle = median(lengths)
    deviation = median(abs(length - middle) for length in lengths)
    lowest, highest = (share * middle for share in SHORT_SHARES)
    return min(max(middle - SHORT_DEVIATIONS * deviation, lowest), highest)


def _disagreement(facts: EpisodeFacts) -> str | None:
    header = facts.episode.header
    if facts.is_twin or header.simulator_success in (None, header.outcome.success):
        return None
    return f"simulator disagrees: the task was {'done' if header.simulator_success else 'not done'}"


def _shortness(facts: EpisodeFacts, norm: _TaskNorm) -> str | None:
    is_short = facts.steps < norm.min_steps and facts.length_m < norm.min_length_m
    return (
        f"short: {norm.steps:.0f} steps are usual" if is_short and norm.peers >= MIN_PEERS else None
    )


def _missing_grasp(facts: EpisodeFacts, norm: _TaskNorm) -> str | None:
    if facts.grip in ("holding", "unknown") or not _needs_grasp(facts, norm):
        return None
    cause = "closed on nothing" if facts.grip == "empty" else "never closed"
    return f"no grasp: the gripper {cause}"


def _needs_grasp(facts: EpisodeFacts, norm: _TaskNorm) -> bool:
    share = HOLDING_SHARE_IF_CONFIRMED if facts.is_confirmed else HOLDING_SHARE
    if norm.peers >= MIN_PEERS and norm.holding >= share * norm.peers:
        return True
    # A real gripper that holds a cloth or a sheet of paper measures as empty, in every episode.
    is_real = not facts.episode.header.task_name
    is_thin = is_real and facts.grip == "empty" and norm.peers >= ENOUGH_PEERS and not norm.holding
    return facts.verb in GRASP_VERBS and not (facts.is_confirmed or is_thin)
