"""The person at the terminal: their answers, and their stop key."""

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
from showharness.interpreters.rig.arms import STOPPED
from showharness.progress import say

STOP_KEYS = (b" ", b"\0", b"\x1b")
"""Space, Ctrl-Space, and Esc, with which End and every other special key also begins."""
POLL_S = 0.02
REPEAT_S = 0.15
"""A terminal tells of a held key only by sending it again, sooner than this."""
STALL_S = 0.5
"""If the program has not looked for this long, the keys that it finds may be old."""
START_S = 3


class Terminal:
    """Answers are single keys. If standard input is no terminal, they are read from it in turn."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop, self._closed = stop, threading.Event()
        self._keys = queue.SimpleQueue[str | None]()
        self._asked = -math.inf
        self.live = sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()

    def choose(self, question: str, keys: str) -> str:
        self._asked = time.monotonic()  # a key pressed before the question is no answer to it
        while not self._keys.empty():
            if self._keys.get() is None:
                self._keys.put(None)
                break
        say(question)
        while (key := self._next_key().lower()) not in keys:
            pass
        return key

    def stop(self) -> None:
        self._stop()
        self._keys.put(None)

    @contextmanager
    def listening(self) -> Iterator[None]:
        import termios
        import tty

        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        (thread := threading.Thread(target=self._listen, daemon=True)).start()
        try:
            yield
        finally:
            self._closed.set()
            thread.join()
            with suppress(termios.error):  # the terminal may have hung up
                termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)

    def _next_key(self) -> str:
        key = self._keys.get() if self.live else sys.stdin.read(1)
        if key is None:
            raise Fault(STOPPED)
        if not key:
            raise ShowHarnessError("There is no terminal to answer at. Run this in one.")
        return key

    def _listen(self) -> None:
        """A stop key acts at once. Another counts only once it is clear that it does not repeat."""
        heard: dict[int, float] = {}
        doubtful: dict[int, float] = {}
        now = time.monotonic()
        while not self._closed.is_set():
            pressed, before, now = self._read(), now, time.monotonic()
            if pressed is None or any(key in pressed for key in STOP_KEYS):
                doubtful.clear()
                self.stop()
                if pressed is None:
                    return
            elif now - before > STALL_S:
                doubtful.clear()
            elif len(pressed) == 1 and now - heard.get(pressed[0], -math.inf) > REPEAT_S:
                doubtful[pressed[0]] = now
            elif pressed:
                doubtful.clear()
            heard |= dict.fromkeys(pressed, now)
            for key in [key for key, since in doubtful.items() if before > since + REPEAT_S]:
                if doubtful.pop(key) >= self._asked:
                    self._keys.put(chr(key))

    def _read(self) -> bytes | None:
        """What has been typed, or None if the terminal has hung up."""
        if not select.select([sys.stdin], [], [], POLL_S)[0]:
            return b""
        with suppress(OSError):
            return os.read(sys.stdin.fileno(), 4096) or None
        return None


@contextmanager
def attended(stop: Callable[[], None]) -> Iterator[Terminal]:
    """Listen for the stop key wherever it can be heard, and say where that is."""
    terminal = Terminal(stop)
    with ExitStack() as stack:
        ways = []
        may_handle_signals = threading.current_thread() is threading.main_thread()
        if hasattr(signal, "SIGTSTP") and may_handle_signals:
            # A suspended program could not stop the arm.
            usual = signal.signal(signal.SIGTSTP, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTSTP, usual)
        if terminal.live:
            stack.enter_context(terminal.listening())
            ways.append("End, Space or Esc here")
        if _listen_everywhere(terminal.stop, stack):
            ways.append("End in any X11 window")
        say(f"To stop the arm: {', '.join([*ways, 'Ctrl-C'])}. Keep the emergency stop in reach.")
        yield terminal


def _listen_everywhere(stop: Callable[[], None], stack: ExitStack) -> bool:
    """On Wayland pynput starts and hears next to nothing, so nothing is promised there."""
    try:
        from pynput import keyboard
    except ImportError:  # as it also raises where there is no display
        return False
    listener = keyboard.Listener(on_press=lambda key: stop() if key == keyboard.Key.end else None)
    listener.start()
    (starting := threading.Thread(target=listener.wait, daemon=True)).start()
    starting.join(START_S)
    if starting.is_alive():  # it failed, and would never be ready
        return False
    stack.callback(listener.stop)
    return "WAYLAND_DISPLAY" not in os.environ and "SSH_CONNECTION" not in os.environ
