"""Runs jobs in parallel, in worker processes."""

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

from showharness.deploy.policy_spec import clear_model_cache
from showharness.errors import require_range
from showharness.progress import track_progress

T = TypeVar("T")

MAX_DEFAULT_PROCESSES = 4
"""The default limit on processes. Each holds a model, and only a few models fit on a GPU."""
MAX_PROCESSES = 64
"""The most processes that the user may ask for."""


def require_processes(processes: int | None) -> None:
    """Refuse a `--processes` that is out of range."""
    if processes is not None:
        require_range("--processes", processes, 1, MAX_PROCESSES)


class WorkerPool:
    """A pool of processes, which keep their models loaded until the `with` block ends.

    Args:
        processes: How many to use. By default there is one for each core, up to
            `MAX_DEFAULT_PROCESSES`, and no more than there is memory for. With one, the jobs run in
            this process.
        limit: An upper bound on the number of processes, such as the number of jobs.
    """

    def __init__(self, processes: int | None, limit: int = MAX_PROCESSES) -> None:
        require_processes(processes)
        self.count = max(1, min(processes or _default_process_count(), limit))
        self._started = False

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Run the jobs, and yield their results in the order in which they finish."""
        if self.count == 1 or not jobs:
            return (job() for job in jobs)
        # The workers load their own copies of the model, so free this process's copy.
        clear_model_cache()
        gc.collect()
        # loky, joblib's process pool, mistakes a model's growing buffers for a memory leak, and
        # replaces the worker. No job is lost, so hide its warning.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self._started = True
        with joblib.parallel_config(
            "loky",
            inner_max_num_threads=max(1, joblib.cpu_count() // self.count),
            initializer=_start_worker,
            initargs=(os.getpid(),),
        ):
            pool = joblib.Parallel(self.count, return_as="generator_unordered", batch_size=1)
            return cast(Iterator[T], pool(joblib.delayed(job)() for job in jobs))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._started:
            get_reusable_executor(reuse=True).shutdown(kill_workers=error_type is not None)


def run_in_processes(
    jobs: Sequence[Callable[[], T]],
    processes: int | None,
    title: str,
    status: Callable[[], str] = lambda: "",
) -> Iterator[T]:
    """Run the jobs with a progress bar, and yield their results in the order in which they finish.

    Args:
        title: The label of the progress bar.
        status: Returns the text to show beside the bar.
    """
    with WorkerPool(processes, len(jobs)) as workers:
        results = workers.results(jobs)
        for _ in track_progress(jobs, f"{title} batch", status):
            yield next(results)


def _default_process_count() -> int:
    """Return a process count, on the assumption that each needs as much memory as this one."""
    copies_that_fit = psutil.virtual_memory().available // psutil.Process().memory_info().rss
    return int(min(joblib.cpu_count(), copies_that_fit, MAX_DEFAULT_PROCESSES))


def _start_worker(parent_pid: int) -> None:
    sys.stdout = sys.stderr  # What a user's code prints must not mix with the command's JSON.

    def exit_with_parent() -> None:
        """End this worker when its parent ends, so that a killed command leaves no workers."""
        psutil.Process(parent_pid).wait()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
