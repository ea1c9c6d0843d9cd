"""Ends the program cleanly on an error or a signal: with one message, and never during a write."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from showharness.errors import ShowHarnessError, describe_os_error

TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")
]
"""The signals that are treated like Ctrl-C. They are found by name because Windows lacks some."""
INTERRUPTED_EXIT_CODE = 130
"""The shell's convention for a program that Ctrl-C has ended."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with one message and no traceback on a user's mistake, a file error or Ctrl-C.

    The termination signals raise KeyboardInterrupt too, so that clean-up code runs for them.
    """
    for number in TERMINATION_SIGNALS:
        # A signal that is ignored stays ignored. `nohup` relies on this for SIGHUP.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        yield
        print(end="", flush=True)  # so that a failure to write the output is reported here
    except ShowHarnessError as error:
        sys.exit(f"showharness: {error}")
    except OSError as error:
        _discard_unwritable_output()
        sys.exit(f"showharness: {describe_os_error(error)}")
    except KeyboardInterrupt:
        print("showharness: interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED_EXIT_CODE)


def _discard_unwritable_output() -> None:
    """Keep Python from reporting, as it exits, that standard output is closed or full."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def defer_signals() -> Iterator[None]:
    """Delay Ctrl-C and the termination signals until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python interrupts only the main thread
        return
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda caught, _: received.append(caught))
        for number in (signal.SIGINT, *TERMINATION_SIGNALS)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
