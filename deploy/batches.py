"""Simulated episodes, a batch at a time, in as many processes as are worth it."""

import gc
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Self, TypeVar, cast

import joblib
import psutil
from joblib.externals.loky import get_reusable_executor

from showharness.data.episodes import episode_names, read_episodes
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.harness_file import Harness
from showharness.deploy.policies import MODEL_BATCH, LoadedPolicy, load_policy
from showharness.deploy.policies.python import is_python, python_digest
from showharness.deploy.serving.client import Remote
from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.rig import Rig, open_simulated
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import suite_tasks
from showharness.progress import track
from showharness.types import Policy

T = TypeVar("T")
MAX_CONDITIONS = 100
USUAL_MOST, MAX_PROCESSES = 4, 64
"""Each process holds a copy of the model, and a GPU has room for few."""


@dataclass(frozen=True)
class Batch:
    """Seeds of one task, on one rig and under one shift."""

    rig: str
    task: str
    """As it was typed, so that any process can open it."""
    shift: str
    seeds: tuple[int, ...]
    task_name: str = ""
    """As datasets and reports give it."""
    task_digest: str = ""

    @classmethod
    def checked(cls, rig: str, task: str, shift: str) -> Self:
        """With no seeds yet. It opens the rig, so a bad name is refused before any work is done."""
        with open_simulated(rig, task, shift) as opened:
            return cls(rig, task, opened.shift, (), opened.task_name, opened.task_digest)

    def open(self) -> SimulatedRig:
        return open_simulated(self.rig, self.task, self.shift)

    def split(self) -> list["Batch"]:
        starts = range(0, len(self.seeds), MODEL_BATCH)
        parts = (self.seeds[start : start + MODEL_BATCH] for start in starts)
        return [replace(self, seeds=seeds) for seeds in parts]

    def lacking_in(self, dataset: Path) -> "Batch":
        """Without the seeds that a dataset has, so that work which was cut short can go on."""
        had = {e.header.seed for e in read_episodes(dataset)} if episode_names(dataset) else set()
        return replace(self, seeds=tuple(seed for seed in self.seeds if seed not in had))


def dealt(
    rigs: Sequence[str], tasks: Sequence[str], shifts: Sequence[str], seeds: range
) -> list[Batch]:
    """The seeds, handed round the combinations of rig, task and shift.

    Each task of a suite gets the suite's whole share, moved up so that no seed is used twice.
    """
    kinds = list(product(rigs, tasks, shifts))
    parts = [
        (rig, member, shift, tuple(seed + number * len(seeds) for seed in seeds[i :: len(kinds)]))
        for i, (rig, task, shift) in enumerate(kinds)
        for number, member in enumerate(suite_tasks(rig, task))
    ]
    require_range("Rigs x tasks x shifts", len(parts), 1, MAX_CONDITIONS)
    batches = [replace(Batch.checked(*kind), seeds=own) for *kind, own in parts]
    digests = {batch.task_name: batch.task_digest for batch in batches}
    for batch in batches:
        if digests[batch.task_name] != batch.task_digest:
            raise ShowHarnessError(f"Two different tasks are named {batch.task_name}. Rename one.")
    return batches


@dataclass(frozen=True)
class Driver:
    """A policy by name, which any process can load."""

    name: str
    step_m: float | None = None
    greedy: bool = False
    timeout: float = TIMEOUT_S
    harness: Harness = field(default_factory=Harness)
    policy: Policy | None = field(default=None, compare=False)
    """A user's own object, which is then used in place of the name."""

    def load(self, rig: Rig) -> LoadedPolicy:
        """A model is kept for the next batch. A script belongs to its rig."""
        if self not in _kept:
            _kept.clear()
            policy = self.name if self.policy is None else self.policy
            loaded = load_policy(policy, rig, self.step_m, self.greedy, self.timeout, self.harness)
            if self.policy is not None or not (loaded.manifest or is_python(self.name)):
                return loaded
            _kept[self] = loaded
        return _kept[self]

    def digest(self, loaded: LoadedPolicy) -> str:
        """It changes with the policy, so that a resumed run never mixes the results of two."""
        if is_python(self.name):
            return python_digest(self.name, loaded.policy, is_object=self.policy is not None)
        return (
            loaded.policy.identity
            if isinstance(loaded.policy, Remote) and not loaded.manifest
            else loaded.digest
        )

    def seated(self, batch: Batch) -> Iterator[tuple[LoadedPolicy, list[tuple[Rig, int]]]]:
        """The policy, with as many of the batch's seeds as it drives at once, each on a rig."""
        with ExitStack() as stack:
            rigs: list[Rig] = [stack.enter_context(batch.open())]
            loaded = self.load(rigs[0])
            rigs += [stack.enter_context(batch.open()) for _ in batch.seeds[1 : loaded.batch]]
            for start in range(0, len(batch.seeds), len(rigs)):
                yield loaded, list(zip(rigs, batch.seeds[start:], strict=False))


_kept: dict[Driver, LoadedPolicy] = {}


@contextmanager
def models_kept() -> Iterator[None]:
    """After the block, a name may mean other weights."""
    try:
        yield
    finally:
        _kept.clear()


def require_processes(processes: int | None) -> None:
    if processes is not None:
        require_range("--processes", processes, 1, MAX_PROCESSES)


def _start_worker(parent: int) -> None:
    """It dies with its parent, or a killed command would leave workers, each with a model."""
    sys.stdout = sys.stderr  # what a user's code prints must not mix with the command's JSON

    def watch() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """Processes that keep their models until the `with` block ends.

    By default there is one a core, if copies of this one fit.
    """

    def __init__(self, processes: int | None, most: int = MAX_PROCESSES) -> None:
        require_processes(processes)
        fitting = psutil.virtual_memory().available // psutil.Process().memory_info().rss
        self.count = max(1, min(processes or min(joblib.cpu_count(), fitting, USUAL_MOST), most))
        self._started = False

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Each job's, as it comes."""
        if self.count == 1 or not jobs:
            return (job() for job in jobs)
        _kept.clear()
        gc.collect()
        # loky takes a model's growing buffers for a leak and replaces the worker. No job is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self._started, threads = True, max(1, joblib.cpu_count() // self.count)
        with joblib.parallel_config(
            "loky",
            inner_max_num_threads=threads,
            initializer=_start_worker,
            initargs=(os.getpid(),),
        ):
            pool = joblib.Parallel(self.count, return_as="generator_unordered", batch_size=1)
            return cast(Iterator[T], pool(joblib.delayed(job)() for job in jobs))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._started:
            get_reusable_executor(reuse=True).shutdown(kill_workers=error is not None)


def in_processes(
    jobs: Sequence[Callable[[], T]],
    processes: int | None,
    title: str,
    status: Callable[[], str] = str,
) -> Iterator[T]:
    """Each job's result, as it comes, with a progress bar."""
    with Workers(processes, len(jobs)) as workers:
        results = workers.results(jobs)
        yield from (next(results) for _ in track(jobs, f"{title} batch", status))
