"""The thread that owns the rig, so that the window stays responsive while an arm moves."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from showharness.data.journal import StorageError
from showharness.errors import ShowHarnessError
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.message import StatusMessage
from showharness.gumi.status import RecorderStatus
from showharness.interpreters.rig import Rig
from showharness.signals import defer_signals

T = TypeVar("T")
STATUS_INTERVAL_S = 1 / 15
"""When no job comes for this long, the status is refreshed, so that the pictures stay live."""
AUTOMATIC_STEP_INTERVAL_S = 0.25
"""The shortest time between steps of a policy or of the move to the home pose.

It gives a person time to react.
"""
MAX_MOVE_WAIT_S = 0.25
"""A move that has waited longer than this for the arm is dropped.

So key presses cannot collect in the queue and move the arm later.
"""
MAX_HANDOVER_WAIT_S = 2.0
"""Replaces `MAX_MOVE_WAIT_S` for a job that changes who controls the arms.

Such a job is a move that gives the operator control, or the start of a policy or of the move to the
home pose.
"""


@dataclass(frozen=True)
class _QueuedJob:
    """A job that waits for the rig's thread. `RigThread.submit` explains the flags."""

    function: Callable[[ControlArbiter], Any]
    takes_over: bool
    moves: bool
    starts_motion: bool
    submitted_at: float
    future: Future[Any]


class RigThread:
    """Opens the rig on a separate thread, which then runs the jobs that other threads submit.

    Use it in a `with` block. Leaving the block holds the arms still, saves the open episode, and
    raises any exception that ended the thread.

    Args:
        open_arbiter: Opens the rig. It is called on the new thread, because a renderer works only
            on the thread that created it.
    """

    status: RecorderStatus
    """The latest snapshot. It is replaced as a whole, so other threads need no lock to read it."""

    def __init__(self, open_arbiter: Callable[[], AbstractContextManager[ControlArbiter]]) -> None:
        self._jobs = queue.SimpleQueue[_QueuedJob | None]()
        """The jobs that are waiting. An entry of None tells the thread to end."""
        self._ready = threading.Event()
        self.stopped = threading.Event()
        """Is set when the thread has ended."""
        self._rig: Rig | None = None
        self._stop_requested_at = -math.inf
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(open_arbiter,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._ready.wait()
        if self.stopped.is_set():  # the rig did not open, and `__exit__` raises the error
            self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        with defer_signals():
            if self.physical:
                self.stop()
            self._jobs.put(None)
            self._thread.join()
        if self._error:
            raise self._error

    @property
    def physical(self) -> bool:
        """Whether the rig is a real one."""
        return self._rig is not None and self._rig.physical

    def stop(self) -> None:
        """Stop the arms at once, from any thread.

        Nothing moves until the operator clears the stop.
        """
        self._stop_requested_at = time.monotonic()
        if self._rig:
            self._rig.stop()

    @contextmanager
    def stopping_at_exit(self) -> Iterator[None]:
        """Stop a real arm when the block ends, so that it does not move during the shutdown."""
        try:
            yield
        finally:
            if self.physical:
                self.stop()

    def submit(
        self,
        job: Callable[[ControlArbiter], T],
        takes_over: bool = True,
        moves: bool = False,
        starts_motion: bool = False,
    ) -> Future[T]:
        """Queue a job for the rig's thread. When its future is done, `status` shows its effect.

        Jobs run in order. A job that moves the arm or starts a motion is dropped if it waits too
        long, because the operator no longer expects the motion.

        Args:
            takes_over: Whether to give control to the operator first.
            moves: Whether the job moves the arm.
            starts_motion: Whether the job starts a policy or the move to the home pose.
        """
        queued = _QueuedJob(job, takes_over, moves, starts_motion, time.monotonic(), Future())
        self._jobs.put(queued)
        return queued.future

    def _run(self, open_arbiter: Callable[[], AbstractContextManager[ControlArbiter]]) -> None:
        try:
            with open_arbiter() as arbiter:
                self.status = RecorderStatus.capture(arbiter)
                self._rig = arbiter.recording.session.rig
                self._ready.set()
                self._serve_jobs(arbiter)
        except BaseException as error:  # the main thread raises it in `__exit__`
            self._error = error
        finally:
            self.stopped.set()
            self._ready.set()

    def _serve_jobs(self, arbiter: ControlArbiter) -> None:
        """Run the jobs in order.

        A policy or the move to the home pose takes a step only when no job is waiting.
        """
        next_step_at = 0.0
        while True:
            try:
                job = self._jobs.get(timeout=STATUS_INTERVAL_S)
            except queue.Empty:
                if time.monotonic() >= next_step_at:
                    next_step_at = time.monotonic() + AUTOMATIC_STEP_INTERVAL_S
                    arbiter.advance(overruled=lambda: not self._jobs.empty())
                self.status = RecorderStatus.capture(arbiter)
                continue
            if job is None:
                return
            self._complete_job(job, arbiter)

    def _complete_job(self, job: _QueuedJob, arbiter: ControlArbiter) -> None:
        """Run a job, refresh the status, and only then finish the job's future."""
        try:
            result = self._run_job(job, arbiter)
        except StorageError as error:  # nothing more can be recorded, so the thread ends
            job.future.set_exception(error)
            raise
        except ShowHarnessError as error:
            arbiter.recording.message = StatusMessage(str(error), is_warning=True)
            self.status = RecorderStatus.capture(arbiter)
            job.future.set_exception(error)
        else:
            self.status = RecorderStatus.capture(arbiter)
            job.future.set_result(result)

    def _run_job(self, job: _QueuedJob, arbiter: ControlArbiter) -> Any:
        took_over = job.takes_over and arbiter.take_over()
        max_wait_s = MAX_HANDOVER_WAIT_S if took_over or job.starts_motion else MAX_MOVE_WAIT_S
        if (job.moves or job.starts_motion) and time.monotonic() > job.submitted_at + max_wait_s:
            arbiter.take_over()
            raise ShowHarnessError("The arm was still moving, so a move was dropped.")
        try:
            return job.function(arbiter)
        finally:
            # If this job was a recovery, it must not clear a stop that was requested after the job
            # was submitted.
            if self._stop_requested_at > job.submitted_at:
                arbiter.recording.session.rig.stop()
