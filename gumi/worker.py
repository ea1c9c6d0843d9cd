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
from showharness.exits import uninterrupted
from showharness.gumi.pilot import Pilot
from showharness.gumi.recording import Message
from showharness.gumi.status import Status
from showharness.interpreters.rig import Rig

T = TypeVar("T")
REFRESH_S = 1 / 15
DRIVING_PACE_S = 0.25
"""The least time between a policy's steps, so that a person can step in."""
STALE_S = 0.25
"""A move that has waited this long for the arm is dropped: presses never queue up."""
PATIENCE_S = 2.0
"""The same for a move that takes over from a policy, and for starting a policy or the way home."""


@dataclass(frozen=True)
class _Request:
    job: Callable[[Pilot], Any]
    takes_over: bool
    moves: bool
    starts: bool
    asked: float
    future: Future[Any]


class Worker:
    """A context manager. Leaving it holds the arms, saves, and raises what stopped the thread."""

    status: Status

    def __init__(self, open_pilot: Callable[[], AbstractContextManager[Pilot]]) -> None:
        self._inbox = queue.SimpleQueue[_Request | None]()
        self._ready, self.stopped = threading.Event(), threading.Event()
        self._rig: Rig | None = None
        self._stop_asked = -math.inf
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(open_pilot,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._ready.wait()
        if self.stopped.is_set():
            self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            if self.physical:
                self.stop()
            self._inbox.put(None)
            self._thread.join()
        if self._error:
            raise self._error

    @property
    def physical(self) -> bool:
        return self._rig is not None and self._rig.physical

    def stop(self) -> None:
        """Cut a move short at once. Nothing moves again until the operator recovers."""
        self._stop_asked = time.monotonic()
        if self._rig:
            self._rig.stop()

    @contextmanager
    def stopping_at_exit(self) -> Iterator[None]:
        """A real arm stops as the block ends, and does not move on while other things close."""
        try:
            yield
        finally:
            if self.physical:
                self.stop()

    def ask(
        self,
        job: Callable[[Pilot], T],
        takes_over: bool = True,
        moves: bool = False,
        starts: bool = False,
    ) -> Future[T]:
        """Have the job run, in order. When the future is done, `status` shows what came of it.

        One that `moves` the arm, or `starts` something that will, is dropped if it has to wait.
        """
        request = _Request(job, takes_over, moves, starts, time.monotonic(), Future())
        self._inbox.put(request)
        return request.future

    def _run(self, open_pilot: Callable[[], AbstractContextManager[Pilot]]) -> None:
        try:
            with open_pilot() as pilot:
                self._rig, self.status = pilot.recording.session.rig, Status.of(pilot)
                self._ready.set()
                self._serve(pilot)
        except BaseException as error:  # for the main thread to raise
            self._error = error
        finally:
            self.stopped.set()
            self._ready.set()

    def _serve(self, pilot: Pilot) -> None:
        next_step = 0.0
        while True:
            try:
                request = self._inbox.get(timeout=REFRESH_S)
            except queue.Empty:
                if time.monotonic() >= next_step:
                    next_step = time.monotonic() + DRIVING_PACE_S
                    pilot.advance(overruled=lambda: not self._inbox.empty())
                self.status = Status.of(pilot)
                continue
            if request is None:
                return
            self._answer(request, pilot)

    def _answer(self, request: _Request, pilot: Pilot) -> None:
        try:
            result = self._do(request, pilot)
        except StorageError as error:
            request.future.set_exception(error)
            raise
        except ShowHarnessError as error:
            pilot.recording.message = Message(str(error), is_warning=True)
            self.status = Status.of(pilot)
            request.future.set_exception(error)
        else:
            self.status = Status.of(pilot)
            request.future.set_result(result)

    def _do(self, request: _Request, pilot: Pilot) -> Any:
        took_over = request.takes_over and pilot.take_over()
        limit = PATIENCE_S if took_over or request.starts else STALE_S
        if (request.moves or request.starts) and time.monotonic() > request.asked + limit:
            pilot.take_over()
            raise ShowHarnessError("The arm was still moving, so a move was dropped.")
        try:
            return request.job(pilot)
        finally:
            if self._stop_asked > request.asked:  # a recovery clears only an earlier stop
                pilot.recording.session.rig.stop()
