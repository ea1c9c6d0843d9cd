"""Reads the operator's answers from the terminal, and listens for the stop key."""

import math
import os
import queue
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from showharness.errors import Fault, ShowHarnessError
from showharness.interpreters.rig.arm_group import STOPPED_MESSAGE
from showharness.progress import print_status

STOP_KEYS = (b" ", b"\0", b"\x1b")
"""Space, Ctrl-Space and Esc. The code of End, like that of every special key, starts with Esc."""
POLL_S = 0.02
"""The seconds that one read of the terminal waits for a key."""
KEY_REPEAT_S = 0.15
"""A key that arrives again within these seconds is held down. A terminal reports no key release."""
MAX_READ_GAP_S = 0.5
"""If two reads are further apart than these seconds, the keys may be old, and are not answers."""
LISTENER_START_S = 3
"""The seconds to wait for the desktop-wide key listener to start."""
MAX_READ_BYTES = 4096
"""The most bytes that one read takes from the terminal."""


class TerminalOperator:
    """An `Operator` who answers with single keys in the terminal.

    An answer can move an arm, so only a deliberate key press counts. A key that is held down,
    pasted, or pressed before the question is ignored. If standard input is not a terminal, the
    answers are read from it one character at a time.

    Args:
        stop: Called, from another thread, when a stop key is pressed.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._closed = threading.Event()
        self._keys = queue.SimpleQueue[str | None]()  # None stands for a stop.
        self._asked_at = -math.inf
        self.is_interactive = sys.stdin.isatty() and _is_in_foreground()

    def choose(self, question: str, keys: str) -> str:
        """Show a question, and wait for one of `keys`. A stop key raises a `Fault`."""
        self._asked_at = time.monotonic()
        self._drop_earlier_keys()
        print_status(question)
        while True:
            key = self._next_key().lower()
            if key in keys:
                return key

    def stop(self) -> None:
        """Stop the arm, and end any wait for an answer."""
        self._stop()
        self._keys.put(None)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Read keys on a thread, without waiting for Enter, until the block ends."""
        import termios  # Windows has neither module.
        import tty

        saved_mode = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        thread = threading.Thread(target=self._listen, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closed.set()
            thread.join()
            with suppress(termios.error):  # The terminal may have hung up.
                termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, saved_mode)

    def _drop_earlier_keys(self) -> None:
        """Empty the queue of keys, but keep a stop."""
        while not self._keys.empty():
            if self._keys.get() is None:
                self._keys.put(None)
                break

    def _next_key(self) -> str:
        key = self._keys.get() if self.is_interactive else sys.stdin.read(1)
        if key is None:
            raise Fault(STOPPED_MESSAGE)
        if not key:
            raise ShowHarnessError(
                "There is no terminal to read your answer from. Run the command in a terminal."
            )
        return key

    def _listen(self) -> None:
        """Act on a stop key at once. Queue any other key once it is clear that it is not held."""
        last_arrival: dict[int, float] = {}
        pending: dict[int, float] = {}  # The keys that may still repeat, with their arrival times.
        read_at = time.monotonic()
        while not self._closed.is_set():
            pressed = self._read()
            previous_read_at, read_at = read_at, time.monotonic()
            if pressed is None:  # With no terminal, nobody could stop the arm later.
                self.stop()
                return
            if any(key in pressed for key in STOP_KEYS):
                pending.clear()
                self.stop()
            elif read_at - previous_read_at > MAX_READ_GAP_S:
                pending.clear()
            elif (
                len(pressed) == 1
                and read_at - last_arrival.get(pressed[0], -math.inf) > KEY_REPEAT_S
            ):
                pending[pressed[0]] = read_at
            elif pressed:  # A repeat, or several keys at once.
                pending.clear()
            last_arrival |= dict.fromkeys(pressed, read_at)
            for key, arrived_at in list(pending.items()):
                # A whole read has passed since the key could last have repeated.
                if previous_read_at > arrived_at + KEY_REPEAT_S:
                    del pending[key]
                    if arrived_at >= self._asked_at:
                        self._keys.put(chr(key))

    def _read(self) -> bytes | None:
        """Return what has been typed since the last read, or None if the terminal has hung up."""
        readable, _, _ = select.select([sys.stdin], [], [], POLL_S)
        if not readable:
            return b""
        with suppress(OSError):
            return os.read(sys.stdin.fileno(), MAX_READ_BYTES) or None
        return None


@contextmanager
def open_terminal(stop: Callable[[], None]) -> Iterator[TerminalOperator]:
    """Call `stop` when a stop key is pressed during the block, and print which keys work.

    It listens in the terminal and, where the desktop allows it, in every other window.
    """
    terminal = TerminalOperator(stop)
    with ExitStack() as stack:
        stop_keys = []
        may_handle_signals = threading.current_thread() is threading.main_thread()
        if hasattr(signal, "SIGTSTP") and may_handle_signals:
            # Treat Ctrl-Z as Ctrl-C, because a suspended program could not stop the arm.
            previous_handler = signal.signal(signal.SIGTSTP, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTSTP, previous_handler)
        if terminal.is_interactive:
            stack.enter_context(terminal.listening())
            stop_keys.append("End, Space or Esc here")
        if _listen_in_all_windows(terminal.stop, stack):
            stop_keys.append("End in any X11 window")
        stop_keys.append("Ctrl-C")
        print_status(f"To stop the arm: {', '.join(stop_keys)}. Keep the emergency stop in reach.")
        yield terminal


def _is_in_foreground() -> bool:
    return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()


def _listen_in_all_windows(stop: Callable[[], None], stack: ExitStack) -> bool:
    """Listen for the End key on the whole desktop until `stack` closes.

    Returns:
        Whether the listener will reliably receive the key.
    """
    try:
        from pynput import keyboard
    except ImportError:  # pynput also raises this where there is no display.
        return False

    class EndKeyListener(keyboard.Listener):  # type: ignore[misc]
        """Ends quietly if the display is lost. Each desktop's library has its own errors."""

        def run(self) -> None:
            with suppress(Exception):
                super().run()

        def stop(self) -> None:
            with suppress(Exception):
                super().stop()

    listener = EndKeyListener(on_press=lambda key: stop() if key == keyboard.Key.end else None)
    listener.start()
    # `listener.wait` has no timeout, and never returns if the listener fails to start.
    waiter = threading.Thread(target=listener.wait, daemon=True)
    waiter.start()
    waiter.join(LISTENER_START_S)
    if waiter.is_alive():
        return False
    stack.callback(listener.stop)
    # On Wayland and over SSH the listener starts, but misses most key presses.
    return "WAYLAND_DISPLAY" not in os.environ and "SSH_CONNECTION" not in os.environ
