"""Runs the real command, under a virtual display where it needs one."""

import json
import os
import shutil
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

PATIENCE_S = 60


@pytest.fixture(scope="session")
def display():
    """The environment of a virtual X display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")) and not os.environ.get("CI"):
        pytest.skip("needs Xvfb and xdotool: sudo apt-get install xvfb xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        number = server.stdout.readline().strip()
        yield os.environ | {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11", "LC_ALL": "C.UTF-8"}
        server.terminate()


class Program:
    """The real command, driven by real key and mouse events, or through its API."""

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
        if "--listen" in arguments:
            line = self.process.stdout.readline() or pytest.fail(self.process.stderr.read())
            _, _, self.address, *_, self.token = line.split()

    def request(self, route, body=None, token=None):
        """The status and the reply. With a body, it is a POST."""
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
        return self.request("/observation")[1]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)

    def focus(self):
        self.window = self.xdotool("search", "--sync", "--onlyvisible", "--class", "gumi").strip()
        self.xdotool("windowfocus", "--sync", self.window)
        time.sleep(0.5)  # SDL drops the keys that are down when focus arrives

    def xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, timeout=PATIENCE_S, text=True)

    def keys(self, *keys):
        """With no delay, SDL would take a key's second press for the keyboard's own repeat."""
        self.xdotool("key", "--delay", "40", *keys)

    def do(self, *arguments):
        """Send events, and wait until they have had an effect."""
        before = self.status
        self.xdotool(*arguments)
        self.until(lambda: self.status != before)

    def press(self, *keys):
        for key in keys:
            self.do("key", "--delay", "0", *key.split())

    def click(self, x, y):
        return "mousemove", "--window", self.window, x, y, "sleep", 0.2, "click", 1

    def write(self, key, text):
        self.keys(key)
        time.sleep(0.5)
        self.xdotool("type", "--delay", "300" if not text.isascii() else "20", text)
        self.keys("Return")

    def quit(self):
        self.keys("Escape")
        _, errors = self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0, errors
        return errors


@pytest.fixture
def launch():
    programs = []

    def start(environment, *arguments, **options):
        programs.append(Program(environment, arguments, **options))
        return programs[-1]

    yield start
    for program in programs:
        program.process.kill()
        program.process.communicate()


def _record(out, rig, task):
    return "record", "--rig", rig, "--task", task, "--out", out, "--listen", "--port", "0"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def gumi(launch, display, data):
    def start(*more, rig="sim-franka", task="lift"):
        program = launch(display, *_record(data, rig, task), *more)
        program.focus()
        return program

    return start


@pytest.fixture
def headless(launch, data):
    def start(rig="sim-franka", task="lift", *more, **options):
        bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
        return launch(bare, *_record(data, rig, task), "--no-window", *more, **options)

    return start
