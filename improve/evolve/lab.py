"""Plays what has not been played, and keeps the results and the bill on the disk."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from showharness.deploy.harness_file import Harness
from showharness.deploy.policies import MODEL_BATCH
from showharness.deploy.workers import Workers
from showharness.files import read_file, write_file
from showharness.improve.evolve.arena import Arena, Result, Start

_RESULT, _START = TypeAdapter(Result), TypeAdapter(Start)


class Costs(BaseModel):
    """What may be spent, or what has been."""

    episodes: int = 0
    steps: int = 0
    """Of the simulator, for episodes and probes alike."""
    probes: int = 0
    tokens: int = 0
    minutes: float = 0


class Spent(Exception):
    """Names the budget that has run out."""


@dataclass
class Lab:
    arena: Arena
    folder: Path
    budget: Costs
    workers: Workers
    spent: Costs = field(init=False)

    def __post_init__(self) -> None:
        (self.folder / "played").mkdir(exist_ok=True)
        self._bill, self._since = self.folder / "spent.json", time.monotonic()
        self.spent = read_file(TypeAdapter(Costs), self._bill) if self._bill.exists() else Costs()

    def score(self, harness: Harness, seeds: range) -> list[Result]:
        return self._play("episodes", harness, [Start(seed) for seed in seeds])

    def probe(self, harness: Harness, starts: Sequence[Start]) -> list[Result]:
        """These are kept apart, so that none is ever taken for part of a score."""
        return self._play("probes", harness, starts)

    def test(self, harness: Harness, seeds: range) -> list[Result]:
        """The held-out seeds are played whatever is left of the budget."""
        return self._play("test", harness, [Start(seed) for seed in seeds])

    def left(self, name: str) -> float:
        return float(getattr(self.budget, name) - getattr(self.spent, name))

    def require(self, **needs: int) -> None:
        """Steps, tokens and minutes cannot be foreseen, so they stop the work after the fact."""
        self.charge()
        for name, need in ({"steps": 1, "tokens": 1, "minutes": 1e-9} | needs).items():
            if self.left(name) < need:
                raise Spent(name)

    def charge(self, **amounts: int) -> None:
        since, self._since = self._since, time.monotonic()
        for name, amount in (amounts | {"minutes": (self._since - since) / 60}).items():
            setattr(self.spent, name, getattr(self.spent, name) + amount)
        write_file(self._bill, self.spent.model_dump_json(indent=2))

    def _play(self, kind: str, harness: Harness, starts: Sequence[Start]) -> list[Result]:
        def path(start: Start) -> Path:
            key = hashlib.sha256(harness.digest.encode() + _START.dump_json(start)).hexdigest()
            return self.folder / "played" / f"{kind}-{start.seed}-{key[:16]}.json"

        due = {start.seed: start for start in starts if not path(start).exists()}
        if due and kind != "test":
            self.require(**{kind: len(due)})
        jobs = [partial(self.arena.play, harness, part) for part in self._parts([*due.values()])]
        for results in self.workers.results(jobs):
            for result in results:
                write_file(path(due[result.seed]), _RESULT.dump_json(result).decode())
                counts = {kind: 1, "steps": result.steps, "tokens": result.tokens}
                self.charge(**counts if kind != "test" else {})
        return [read_file(_RESULT, path(start)) for start in starts]

    def _parts(self, starts: list[Start]) -> list[list[Start]]:
        """Of even size, and as many for each process."""
        each = self.workers.count
        count = each * -(-len(starts) // (each * MODEL_BATCH))
        return [part for i in range(count) if (part := starts[i::count])]
