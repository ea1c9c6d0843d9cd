"""Keys at a real terminal, which tells of a held key only by sending it again and again."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from showharness.deploy.terminal import TerminalOperator

pty = pytest.importorskip("pty")


@pytest.fixture
def desk(monkeypatch):
    """A terminal, a function that types at it, and the event that its stop key sets."""
    (keyboard, line), stopped = pty.openpty(), threading.Event()
    with os.fdopen(line) as stdin, os.fdopen(keyboard, "wb", buffering=0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(os, "tcgetpgrp", lambda _: os.getpgrp())
        with (terminal := TerminalOperator(stopped.set)).listening():
            yield terminal, keys.write, stopped


def answer(desk, typed):
    """To a question, during which a piece of `typed` comes every 30 ms, and then taps of `n`."""
    terminal, press, _ = desk
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(terminal.choose, "Go?", "yn")
        for piece in typed:
            time.sleep(0.03)
            press(piece)
        while time.sleep(0.4) or not asked.done():
            press(b"n")
        return asked.result()


def test_a_tap_answers(desk):
    assert answer(desk, [b"", b"", b"Y"]) == "y"


@pytest.mark.slow
@pytest.mark.parametrize("typed", [[b"y"] * 10, [b"", b"yyy"], [b"", b"yes\n"]])
def test_a_held_or_buffered_key_is_no_answer(typed, desk):
    assert answer(desk, typed) == "n"


def test_a_key_from_before_the_question_is_no_answer(desk):
    desk[1](b"y")
    time.sleep(0.08)
    assert answer(desk, []) == "n"


@pytest.mark.parametrize("typed", [b" ", b"\0", b"\x1b[F", b"\x1b[1;5F", b"yyyy "])
def test_a_stop_key_stops_with_modifiers_and_among_repeats(typed, desk):
    _, press, stopped = desk
    press(typed)
    assert stopped.wait(10)


def test_each_end_key_stops_from_any_window_as_soon_as_that_is_promised(display):
    pytest.importorskip("Xlib")
    script = """
import queue, subprocess
from showharness.deploy.terminal import open_terminal
stops = queue.SimpleQueue()
with open_terminal(lambda: stops.put(0)):
    for keys in ("End", "ctrl+alt+End", "shift+End", "87", "shift+87"):  # 87 is the keypad's End
        print(keys)
        subprocess.run(["xdotool", "key", keys], check=True)
        stops.get(timeout=10)
"""
    environment = {
        k: v for k, v in display.items() if k not in ("WAYLAND_DISPLAY", "SSH_CONNECTION")
    }
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 60}
    result = subprocess.run([sys.executable, "-c", script], env=environment, **options)
    assert (result.returncode, "End in any X11 window" in result.stderr) == (0, True), result.stdout
