"""How the program stops: with one plain message, and never half-way through a write."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from showharness.errors import ShowHarnessError

ENDING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]
"""These end the program as Ctrl-C does."""


@contextmanager
def plain_errors() -> Iterator[None]:
    for number in ENDING:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as `nohup` leaves a hang-up
            signal.signal(number, signal.default_int_handler)
    try:
        yield
    except ShowHarnessError as error:
        sys.exit(f"showharness: {error}")
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        sys.exit(
            f"showharness: {error.strerror or error}{where}. "
            "Check the path, its permissions and the free space."
        )
    except KeyboardInterrupt:
        print("showharness: interrupted.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM wait until the block has ended."""
    if threading.current_thread() is not threading.main_thread():  # signals never land elsewhere
        yield
        return
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: arrived.append(caught))
        for number in (signal.SIGINT, *ENDING)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
