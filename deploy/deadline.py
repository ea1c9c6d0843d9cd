"""Waiting for what may never come."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
TIMEOUT_S = 30.0
POLL_S = 0.05


class LateError(Exception):
    """The time is up."""


def within(seconds: float, work: Callable[[], T], check: Callable[[], object]) -> T:
    """Do the work on a thread, and leave it there if it is late, or if `check` raises meanwhile."""
    answer, deadline = Future[T](), time.monotonic() + seconds

    def do() -> None:
        try:
            answer.set_result(work())
        except BaseException as error:  # for the caller's thread to raise
            answer.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    while not wait([answer], POLL_S).done:
        check()
        if time.monotonic() > deadline:
            raise LateError
    return answer.result()
