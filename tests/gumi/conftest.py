import os
import shutil
import subprocess
import sys
import time

import pytest

PATIENCE_S = 60


@pytest.fixture(scope="session")
def display():
    """The environment of a virtual X display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")) and not os.environ.get("CI"):
        pytest.skip("needs Xvfb and xdotool: sudo apt-get install xvfb xdotool")
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1280x900x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        number = server.stdout.readline().strip()
        yield os.environ | {"DISPLAY": f":{number}", "SDL_VIDEODRIVER": "x11"}
        server.terminate()


class Window:
    """The real `showharness record`, driven by real key events."""

    def __init__(self, display, arguments):
        self.display = display
        command = [sys.executable, "-m", "showharness.cli", "record", *map(str, arguments)]
        self.process = subprocess.Popen(command, env=display, stderr=subprocess.PIPE, text=True)

    def focus(self):
        self.xdotool(
            "search", "--sync", "--onlyvisible", "--class", "gumi", "windowfocus", "--sync"
        )
        time.sleep(0.5)  # SDL drops the keys that are down when focus arrives

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *arguments], env=self.display, check=True, timeout=PATIENCE_S)

    def type(self, *keys):
        self.xdotool("key", "--delay", "60", *keys)

    def quit(self):
        self.type("Escape")
        _, errors = self.process.communicate(timeout=PATIENCE_S)
        assert (self.process.returncode, errors) == (0, "")


@pytest.fixture
def gumi(display):
    windows = []

    def start(*arguments):
        windows.append(Window(display, arguments))
        windows[-1].focus()
        return windows[-1]

    yield start
    for window in windows:
        window.process.kill()
        window.process.communicate()
