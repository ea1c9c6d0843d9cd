"""Fixtures that run `showharness` in a subprocess, on a virtual display if it needs one."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

TIMEOUT_S = 60
"""The longest wait for the command to do anything. It allows for a busy machine."""


@contextmanager
def virtual_display():
    """Start a virtual X display, and yield its process and the variables that select it."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")) and not os.environ.get("CI"):
        pytest.skip("needs Xvfb and xdotool: sudo apt-get install xvfb xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        number = server.stdout.readline().strip()
        variables = {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11", "LC_ALL": "C.UTF-8"}
        try:
            yield server, os.environ | variables
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def display():
    """The environment variables of a virtual X display that the tests share."""
    with virtual_display() as (_, environment):
        yield environment


@pytest.fixture
def chromium():
    """A real browser, which makes no requests of its own."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("needs Chromium: sudo apt-get install chromium")
    quiet = "--disable-quic", "--disable-background-networking", "--disable-component-update"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


class CommandProcess:
    """A running `showharness` command, driven by real key and mouse events or through its API."""

    def __init__(self, environment, arguments, **options):
        self.environment = environment
        self.process = subprocess.Popen(
            [sys.executable, "-m", "showharness.cli", *map(str, arguments)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        if "--listen" in arguments:  # the first line of output has the API's address and token
            line = self.process.stdout.readline() or pytest.fail(self.process.stderr.read())
            _, _, self.address, *_, self.token = line.split()

    def request(self, route, body=None, token=None):
        """Call the API, and return the HTTP status and the JSON reply. A body makes it a POST."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {self.token if token is None else token}"}
        try:
            reply = build_opener(ProxyHandler({})).open(
                Request(self.address + route, content, headers)
            )
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, json.load(reply)

    @property
    def status(self):
        """The API's reply to `/observation`."""
        return self.request("/observation")[1]

    def until(self, condition):
        """Wait until `condition()` is true, and fail the test if that takes too long."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, f"It took too long. {self._last_message()}"
            time.sleep(0.05)

    def _last_message(self):
        return self.status["message"] if hasattr(self, "address") else ""

    def focus(self):
        """Wait for the recorder's window to appear, and give it the keyboard's focus."""
        self.window = self.xdotool("search", "--sync", "--onlyvisible", "--class", "gumi").strip()
        self.xdotool("windowfocus", "--sync", self.window)
        time.sleep(0.5)  # SDL drops the keys that are down when focus arrives

    def xdotool(self, *arguments):
        """Run xdotool on the command's display, and return its output."""
        command = ["xdotool", *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, timeout=TIMEOUT_S, text=True)

    def keys(self, *keys):
        """Press keys, without waiting for their effect.

        With no delay between them, SDL would mistake a key's second press for auto-repeat.
        """
        self.xdotool("key", "--delay", "40", *keys)

    def do(self, *arguments):
        """Send events with xdotool, and wait until the status has changed."""
        before = self.status
        self.xdotool(*arguments)
        self.until(lambda: self.status != before)

    def press(self, *keys):
        """Press each key, or each group of keys such as "w a", and wait for its effect."""
        for key in keys:
            time.sleep(0.05)  # GUMI takes a press within 30 ms of its release for auto-repeat
            self.do("key", "--delay", "0", *key.split())

    def click(self, x, y):
        """Return the arguments of xdotool for a click at this pixel of the window."""
        return "mousemove", "--window", self.window, x, y, "sleep", 0.2, "click", 1

    def write(self, key, text):
        """Press the key that opens a text field, type the text, and press Return."""
        self.keys(key)
        time.sleep(0.5)
        self.xdotool("type", "--delay", "300" if not text.isascii() else "20", text)
        self.keys("Return")

    def quit(self):
        """Press Escape, check that the command succeeds, and return its standard error."""
        self.keys("Escape")
        _, errors = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, errors
        return errors


@pytest.fixture
def launch():
    """A function `launch(environment, *arguments)` that starts a command until the test ends."""
    programs = []

    def start(environment, *arguments, **options):
        programs.append(CommandProcess(environment, arguments, **options))
        return programs[-1]

    yield start
    for program in programs:
        program.process.kill()
        program.process.communicate()


def _record_arguments(out, rig, task):
    return "record", "--rig", rig, "--task", task, "--out", out, "--listen", "--port", "0"


@pytest.fixture
def data(tmp_path):
    """The folder into which `gumi` and `headless` record."""
    return tmp_path / "data"


@pytest.fixture
def gumi(launch, display, data):
    """A function that starts `showharness record` with its window, as a `CommandProcess`."""

    def start(*more, rig="sim-franka", task="lift"):
        program = launch(display, *_record_arguments(data, rig, task), *more)
        program.focus()
        return program

    return start


@pytest.fixture
def headless(launch, data):
    """A function that starts `showharness record` with no window, as a `CommandProcess`."""

    def start(rig="sim-franka", task="lift", *more, **options):
        environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
        arguments = _record_arguments(data, rig, task)
        return launch(environment, *arguments, "--no-window", *more, **options)

    return start
