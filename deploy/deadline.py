"""Calls a function that may hang, and stops waiting for it at a deadline."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

DEFAULT_TIMEOUT_S = 30.0
"""The seconds that a decision may take, unless the user gives `--timeout`."""
POLL_S = 0.05
"""The seconds between two checks while waiting, which bounds the delay in noticing a stop."""


class DeadlineError(Exception):
    """The function did not return in time."""


def call_with_deadline(seconds: float, function: Callable[[], T], check: Callable[[], object]) -> T:
    """Call `function` on another thread, and return its result or raise its exception.

    Python cannot kill a thread, so if the wait ends early, `function` continues to run and its
    result is ignored.

    Args:
        check: Called regularly while waiting. It raises an exception to end the wait.

    Raises:
        DeadlineError: If the call takes longer than `seconds`.
    """
    future = Future[T]()
    deadline = time.monotonic() + seconds

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # The caller's thread raises it again.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([future], POLL_S).done:
        check()
        if time.monotonic() > deadline:
            raise DeadlineError
    return future.result()
