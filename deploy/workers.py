"""Runs jobs in as many processes as are worth it."""

import gc
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar, cast

import joblib
import psutil
from joblib.externals.loky import get_reusable_executor

from showharness.deploy.drivers import forget_models
from showharness.errors import require_range
from showharness.progress import track

T = TypeVar("T")
USUAL_MOST, MAX_PROCESSES = 4, 64
"""Each process holds a copy of the model, and a GPU has room for few."""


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
        forget_models()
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
