"""Counts over a dataset's labels, and what in them would spoil training."""

from collections import Counter
from collections.abc import Sequence

from showharness.data.episodes import Episode
from showharness.units import SHIFTS, TURNS, Unit

COLUMNS = ("task", "action", "executed", "step_m", "result", "source")
DITHERING_SHARE = 0.02
"""Of all steps. A careful operator corrects an overshoot, but seldom corrects the correction."""
_OPPOSITES = {unit.value: str(unit.opposite) for unit in (*SHIFTS, *TURNS)}


class Tally:
    """Takes one episode at a time and reads no picture, so memory stays flat."""

    def __init__(self) -> None:
        self.units, self.tasks, self.sources, self.results = (Counter[str]() for _ in range(4))
        self.failed: list[int] = []
        self._endless: list[int] = []
        self._dithers = Counter[int]()
        self._sizes = Counter[float]()

    def add(self, number: int, episode: Episode) -> None:
        rows = episode.table(COLUMNS).to_pydict()
        self.units.update(unit for action in rows["action"] for unit in action)
        self.tasks.update(rows["task"][:1])
        self.sources.update(rows["source"])
        self.results.update(rows["result"])
        self._sizes.update(round(size, 6) for size in rows["step_m"])
        if not episode.header.outcome.success:
            self.failed.append(number)
        elif not any(Unit.DONE in action for action in rows["action"]):
            self._endless.append(number)
        meant = [
            a if a == ran else None for a, ran in zip(rows["action"], rows["executed"], strict=True)
        ]
        for arm in range(episode.header.setup.arms):
            self._dithers[number] += _dithers([action[arm] if action else "" for action in meant])

    def warnings(self) -> list[str]:
        unseen = [u for u in Unit if u not in self.units and u not in (Unit.DONE, Unit.STILL)]
        dithers, worst = self._dithers.total(), [n for n, _ in (+self._dithers).most_common()]
        sizes = ", ".join(f"{100 * size:g} cm ({n:,})" for size, n in self._sizes.most_common())
        found = {
            f"Training skips all but the corrections in failed {listed(self.failed)}.": self.failed,
            "No step is DONE, so a policy cannot learn to stop.": Unit.DONE not in self.units,
            f"There is no DONE in successful {listed(self._endless)}.": (
                Unit.DONE in self.units and self._endless
            ),
            f"{dithers:,} steps dither, as in left, right, left, and a policy will copy that. "
            f"Look at {listed(worst)}.": dithers > DITHERING_SHARE * self.sources.total(),
            f"Step sizes are mixed, and a policy runs at one: {sizes}.": len(self._sizes) > 1,
            f"Never shown, so a policy will not learn them: {', '.join(unseen)}.": unseen,
        }
        return [text for text, applies in found.items() if applies]


def listed(numbers: Sequence[int], most: int = 8) -> str:
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"episode{'s' * (len(numbers) != 1)} {', '.join(map(str, numbers[:most]))}{rest}"


def _dithers(units: Sequence[str]) -> int:
    triples = zip(units, units[1:], units[2:], strict=False)
    return sum(there == again and _OPPOSITES.get(there) == back for there, back, again in triples)
