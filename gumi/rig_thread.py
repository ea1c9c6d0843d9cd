"""The thread that owns the rig, so that the window stays responsive while an arm moves."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from showharness.data.journal import StorageError
from showharness.errors import ShowHarnessError
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.message import StatusMessage
from showharness.gumi.sharp_pictures import SharpPictures
from showharness.gumi.status import RecorderStatus
from showharness.interpreters.rig import Rig
from showharness.signals import defer_signals
from showharness.types import Picture

T = TypeVar("T")
STATUS_INTERVAL_S = 1 / 15
"""When no job comes for this long, the status is refreshed."""
FRAME_INTERVAL_S = 1 / 25
"""The time between two pictures of a real camera, in the window and in the page."""
MAX_UNWATCHED_S = 2.0
"""A real arm stops driving by itself if the window has hung for this long, as when a link drops."""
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


class DroppedMoveError(ShowHarnessError):
    """A move has waited so long for the arm that the operator no longer expects it."""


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
        self.sharp_pictures = SharpPictures()
        self._rig: Rig | None = None
        self._end_requested = False
        self._watched_at = math.inf
        self._stop_requested_at = -math.inf
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(open_arbiter,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._ready.wait()
        if self.stopped.is_set():  # the rig did not open, and `close` raises the error
            self.close()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hold the arms, save the open episode, and wait until the thread has ended."""
        with defer_signals():
            self.request_end()
            self._jobs.put(None)
            self._thread.join()
        if self._error:
            raise self._error

    @property
    def physical(self) -> bool:
        """Whether the rig is a real one."""
        return self._rig is not None and self._rig.physical

    @property
    def is_ending(self) -> bool:
        """Whether the thread has ended, or the operator has quit."""
        return self._end_requested or self.stopped.is_set()

    def request_end(self) -> None:
        """Stop a real arm at once, and ask the main thread to call `close`."""
        self._end_requested = True
        if self.physical:
            self.stop()

    def report_watching(self) -> None:
        """Say that the operator can see and stop the arm. After one call, call it often."""
        self._watched_at = time.monotonic()

    def pictures(self, status: RecorderStatus) -> Mapping[str, Picture]:
        """Return the pictures to show with a status. A real camera's are live, even in mid-move."""
        live = self._rig.live_pictures() if self._rig else {}
        # The calibration's pictures were taken at the home pose, so only at that pose can they be
        # drawn over the live pictures.
        if status.at_home:
            live |= {drift.camera: drift.overlay for drift in status.drifts}
        return {**status.pictures, **live} if live else status.pictures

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
            self.request_end()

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
                self.status = RecorderStatus.capture(arbiter, self.sharp_pictures)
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
                if self._is_unwatched():
                    arbiter.take_over("The window was stalled, so the arm stopped.")
                if time.monotonic() >= next_step_at:
                    next_step_at = time.monotonic() + AUTOMATIC_STEP_INTERVAL_S
                    arbiter.advance(
                        overruled=lambda: not self._jobs.empty() or self._is_unwatched()
                    )
                self.status = RecorderStatus.capture(arbiter, self.sharp_pictures)
                continue
            if job is None:
                return
            self._complete_job(job, arbiter)

    def _is_unwatched(self) -> bool:
        return self.physical and time.monotonic() > self._watched_at + MAX_UNWATCHED_S

    def _complete_job(self, job: _QueuedJob, arbiter: ControlArbiter) -> None:
        """Run a job, refresh the status, and only then finish the job's future."""
        try:
            result = self._run_job(job, arbiter)
        except StorageError as error:  # nothing more can be recorded, so the thread ends
            job.future.set_exception(error)
            raise
        except ShowHarnessError as error:
            arbiter.recording.message = StatusMessage(str(error), is_warning=True)
            self.status = RecorderStatus.capture(arbiter, self.sharp_pictures)
            job.future.set_exception(error)
        else:
            self.status = RecorderStatus.capture(arbiter, self.sharp_pictures)
            job.future.set_result(result)

    def _run_job(self, job: _QueuedJob, arbiter: ControlArbiter) -> Any:
        took_over = job.takes_over and arbiter.take_over()
        max_wait_s = MAX_HANDOVER_WAIT_S if took_over or job.starts_motion else MAX_MOVE_WAIT_S
        if (job.moves or job.starts_motion) and time.monotonic() > job.submitted_at + max_wait_s:
            arbiter.take_over()
            raise DroppedMoveError("The arm was still moving, so a move was dropped.")
        try:
            return job.function(arbiter)
        finally:
            # If this job was a recovery, it must not clear a stop that was requested after the job
            # was submitted.
            if self._stop_requested_at > job.submitted_at:
                arbiter.recording.session.rig.stop()
