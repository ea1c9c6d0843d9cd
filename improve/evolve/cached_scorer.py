"""Runs episodes and probes within the budgets, and stores each result so that nothing runs twice.

A *probe* tries an idea on one failed seed, usually from a snapshot just before the failure. The
docstring of the `evolve` package explains the whole search.
"""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.policies import MODEL_BATCH_SIZE
from showharness.deploy.workers import WorkerPool
from showharness.files import read_json, write_text_atomically
from showharness.improve.evolve.sim_runner import EpisodeResult, EpisodeStart, SimRunner

CACHE_FOLDER = "played"
COSTS_FILE = "spent.json"
_RESULT_ADAPTER = TypeAdapter(EpisodeResult)
_START_ADAPTER = TypeAdapter(EpisodeStart)

Purpose = Literal["episodes", "probes", "test"]
"""Why an episode is run.

The value is the first word in the name of the cached file. It also names the budget that the run
counts against, but "test" has no budget.
"""


class SearchCosts(BaseModel):
    """An amount of each resource: either a search's budget, or what it has spent."""

    episodes: int = 0
    steps: int = 0
    """Steps of the simulator, in episodes and probes together."""
    probes: int = 0
    tokens: int = 0
    minutes: float = 0


class BudgetExhausted(Exception):
    """The search needs more of a resource than its budget has left."""

    def __init__(self, resource: str) -> None:
        """`resource` is the name of a field of `SearchCosts`."""
        super().__init__(resource)
        self.resource = resource


@dataclass
class CachedScorer:
    """Gives the results of a harness. Results and costs are kept in the run's folder."""

    runner: SimRunner
    folder: Path
    budget: SearchCosts
    workers: WorkerPool
    spent: SearchCosts = field(init=False)

    def __post_init__(self) -> None:
        (self.folder / CACHE_FOLDER).mkdir(exist_ok=True)
        self._last_charge_time = time.monotonic()
        self.spent = SearchCosts()
        if (self.folder / COSTS_FILE).exists():
            self.spent = read_json(TypeAdapter(SearchCosts), self.folder / COSTS_FILE)

    def score(self, harness: HarnessFile, seeds: range) -> list[EpisodeResult]:
        """Return the result of a whole episode on each seed."""
        return self._results("episodes", harness, [EpisodeStart(seed) for seed in seeds])

    def probe(self, harness: HarnessFile, starts: Sequence[EpisodeStart]) -> list[EpisodeResult]:
        """Return the result of each probe.

        Probes are cached separately from whole episodes, so a probe never counts towards a score.
        """
        return self._results("probes", harness, starts)

    def test_held_out(self, harness: HarnessFile, seeds: range) -> list[EpisodeResult]:
        """Return the result of a whole episode on each seed, even if a budget is used up."""
        return self._results("test", harness, [EpisodeStart(seed) for seed in seeds])

    def remaining(self, resource: str) -> float:
        """Return how much is left of a resource, which is the name of a field of `SearchCosts`."""
        return float(getattr(self.budget, resource) - getattr(self.spent, resource))

    def require_budget(self, **needed: int) -> None:
        """Raise `BudgetExhausted` unless the `needed` episodes or probes are left.

        The steps, tokens and minutes that work will take are not known in advance. So work may
        start if anything is left of those three budgets, and one piece of work can exceed them.

        This also adds the time since the last charge to what is spent.
        """
        self.charge()
        for resource, amount in ({"steps": 1, "tokens": 1, "minutes": 1e-9} | needed).items():
            if self.remaining(resource) < amount:
                raise BudgetExhausted(resource)

    def charge(self, **amounts: int) -> None:
        """Add the amounts and the time since the last charge to what is spent, and store that."""
        time_now = time.monotonic()
        self.spent.minutes += (time_now - self._last_charge_time) / 60
        self._last_charge_time = time_now
        for resource, amount in amounts.items():
            setattr(self.spent, resource, getattr(self.spent, resource) + amount)
        write_text_atomically(self.folder / COSTS_FILE, self.spent.model_dump_json(indent=2))

    def _results(
        self, purpose: Purpose, harness: HarnessFile, starts: Sequence[EpisodeStart]
    ) -> list[EpisodeResult]:
        """Run the starts that are not in the cache, and return the results of all of them."""
        cache_path = partial(self._cache_path, purpose, harness)
        missing = {start.seed: start for start in starts if not cache_path(start).exists()}
        if missing and purpose != "test":
            self.require_budget(**{purpose: len(missing)})
        parts = self._split_into_jobs(list(missing.values()))
        jobs = [partial(self.runner.run, harness, part) for part in parts]
        for results in self.workers.results(jobs):
            for result in results:
                path = cache_path(missing[result.seed])
                write_text_atomically(path, _RESULT_ADAPTER.dump_json(result).decode())
                if purpose == "test":
                    self.charge()  # only the time
                else:
                    self.charge(**{purpose: 1}, steps=result.steps, tokens=result.tokens)
        return [read_json(_RESULT_ADAPTER, cache_path(start)) for start in starts]

    def _cache_path(self, purpose: Purpose, harness: HarnessFile, start: EpisodeStart) -> Path:
        key = hashlib.sha256(harness.digest.encode() + _START_ADAPTER.dump_json(start)).hexdigest()
        return self.folder / CACHE_FOLDER / f"{purpose}-{start.seed}-{key[:16]}.json"

    def _split_into_jobs(self, starts: list[EpisodeStart]) -> list[list[EpisodeStart]]:
        """Split the starts evenly into jobs.

        A job has at most one batch of starts, and each process gets the same number of jobs if
        there are enough starts.
        """
        processes = self.workers.count
        jobs_per_process = math.ceil(len(starts) / (processes * MODEL_BATCH_SIZE))
        job_count = min(processes * jobs_per_process, len(starts))
        return [starts[index::job_count] for index in range(job_count)]
