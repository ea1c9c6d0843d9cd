"""Real keys on a real X server: a step needs a fresh press, or a key that is down now."""

import os
import signal
import time
from contextlib import contextmanager

import packages
import pytest
from programs import CommandProcess
from stand_ins.in_memory_rig import open_in_memory_rig

Xlib = pytest.importorskip("Xlib.display")
from Xlib import XK, X  # noqa: E402

REPEATS_S = 0.7
"""A key that was taken as held would have repeated twice in this time."""


class Desk:
    """A keyboard, and another program on the same display, such as a window manager."""

    def __init__(self, window):
        self.window, self.x = window, Xlib.Display(window.environment["DISPLAY"])
        self.root, self.held = self.x.screen().root, set()

    def send(self, *keys, after_ms=0):
        """`+a` presses, `-a` releases and `a` taps. The X server keeps the time between them."""
        for key in keys:
            code = self.x.keysym_to_keycode(XK.string_to_keysym(key.lstrip("+-")))
            if key[0] != "-":
                self.x.xtest_fake_input(X.KeyPress, code, after_ms)
                self.held.add(key.lstrip("+"))
            if key[0] != "+":
                self.x.xtest_fake_input(X.KeyRelease, code, after_ms)
                self.held.discard(key.lstrip("-"))
        self.x.sync()

    def focus(self, ours):
        target = int(self.window.window) if ours else X.NONE
        self.x.set_input_focus(target, X.RevertToNone, X.CurrentTime)
        self.x.sync()

    @contextmanager
    def grabbed(self):
        assert not self.root.grab_keyboard(False, X.GrabModeAsync, X.GrabModeAsync, X.CurrentTime)
        try:
            yield
        finally:
            self.x.ungrab_keyboard(X.CurrentTime)
            self.x.sync()

    @contextmanager
    def stalled(self):
        self.window.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.window.process.send_signal(signal.SIGCONT)

    def shows(self, text):
        self.window.until(lambda: text in self.window.status["message"])

    def actions(self):
        """All of the episode's, once the window has dealt with every key so far."""

        def marked():
            self.send("u", after_ms=100)
            time.sleep(0.1)
            return ["STILL", "MV_UP"] in self.window.status["past"]

        self.window.until(marked)
        return [" ".join(a) for a in self.window.status["past"] if a != ["STILL", "MV_UP"]]


@pytest.fixture(scope="module")
def window(display, tmp_path_factory):
    """It has no pynput, so that only the window hears the stop key."""
    folder = tmp_path_factory.mktemp("presses")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", "")
        install = packages.install.__wrapped__(tmp_path_factory, patch)
        with open_in_memory_rig(folder, install, arms=("left", "right")) as rig:
            flags = f"--rig {rig.spec.path} --task Try --out {folder / 'data'} --step-size 0.002"
        more = {"PYTHONPATH": os.environ["PYTHONPATH"], "PYNPUT_BACKEND": "absent"}
    program = CommandProcess(display | more, f"record {flags} --listen --port 0".split())
    try:
        program.focus()
        yield program
    finally:
        program.process.kill()
        program.process.communicate()


@pytest.fixture
def desk(window):
    yield (desk := Desk(window))
    desk.send(*(f"-{key}" for key in list(desk.held)))
    desk.focus(ours=True)
    if "Stopped" in window.status["message"]:
        desk.send("F5", after_ms=60)
        desk.shows("Ready")
    window.request("/discard", {})
    desk.x.close()


def test_a_key_released_during_a_grab_does_not_drive_on(desk):
    desk.send("+a")
    desk.window.until(lambda: desk.window.status["steps"])
    with desk.grabbed():
        desk.send("-a")
        before = desk.window.status["steps"]
        time.sleep(REPEATS_S + 0.3)
    assert len(desk.actions()) <= before + 1  # one step may have been under way


def test_a_key_that_repeats_as_release_and_press_is_one_press(desk):
    desk.send("+space")
    for after_ms in (300, *[35] * 7):
        desk.send("-space", after_ms=after_ms)
        desk.send("+space", after_ms=5)
    desk.send("-space")
    assert len(desk.actions()) == 1


def test_two_quick_taps_are_two_presses(desk):
    desk.send("a", "a", after_ms=60)
    assert desk.actions() == ["MV_LEFT STILL"] * 2


def test_taps_made_while_the_window_is_stalled_move_nothing(desk):
    with desk.stalled():
        desk.send("Home", *"adadadad", "space", "Shift_R", after_ms=35)
    desk.window.until(
        lambda: desk.window.status["steps"] or "late" in desk.window.status["message"]
    )
    assert desk.actions() == []


def test_a_key_that_was_pressed_in_another_window_is_no_press(desk):
    desk.focus(ours=False)
    desk.send("+Shift_R", "+space")
    desk.focus(ours=True)
    time.sleep(REPEATS_S + 0.1)  # until the X server repeats it
    desk.send("-space", "-Shift_R")
    assert desk.actions() == []


@pytest.mark.parametrize("why", ["focus", "shortcut"])
def test_right_shift_that_leaves_the_window_is_no_grasp(why, desk):
    desk.send("+Shift_R")
    if why == "focus":
        desk.focus(ours=False)
        time.sleep(0.3)
    desk.send("Control_L", "-Shift_R")
    desk.focus(ours=True)
    assert desk.actions() == []


@pytest.mark.parametrize(
    "keys",
    ["KP_End", "+Control_L +Alt_L End", "F1 KP_End", "F2 KP_End", "Num_Lock KP_End Num_Lock"],
)
def test_each_end_key_stops_whatever_else_is_up(keys, desk):
    desk.send(*keys.split(), after_ms=10)
    try:
        desk.shows("Stopped by the stop key")
    finally:
        if keys.startswith("F"):
            desk.send("Escape")


def test_the_keypad_types_its_1_into_a_task(desk):
    desk.send("F2", "Num_Lock", after_ms=100)
    desk.send("KP_End", "Num_Lock", "Return", after_ms=20)
    desk.window.until(lambda: desk.window.status["task"] == "1")
    assert "Stopped" not in desk.window.status["message"]


def test_end_stops_during_a_grab(desk):
    with desk.grabbed():
        desk.send("+End")
        desk.shows("Stopped by the stop key")


def test_a_click_on_end_stops_even_if_it_brings_the_focus(desk):
    def click(x, y):
        desk.focus(ours=False)
        desk.window.xdotool("mousemove", "--window", desk.window.window, x, y, "sleep", 0.3)
        desk.x.set_input_focus(int(desk.window.window), X.RevertToNone, X.CurrentTime)
        for kind in (X.ButtonPress, X.ButtonRelease):
            desk.x.xtest_fake_input(kind, 1)
        desk.x.sync()

    click(50, 590)  # forward
    assert desk.actions() == []
    click(1040, 686)
    desk.shows("Stopped by the stop key")
