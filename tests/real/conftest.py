"""Fixtures for the tests of real rigs, which run on stand-ins and only on Linux."""

import io
import os
import sys

import pytest
from stand_ins.lab import TESTS_DIR, franka_lab, piper_lab

from showharness.interpreters.cameras import opencv

ENTRY_POINTS = """
[showharness.cameras]
rendered = stand_ins.camera:RenderedCamera
[showharness.arms]
example = example_arm:ExampleArm
"""
collect_ignore_glob = [] if sys.platform == "linux" else ["*"]


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    """Install the stand-in camera and the example arm as entry points, and return their folder.

    DISPLAY is unset too, so that no test listens to the keyboard of a real display.
    """
    info = tmp_path / "site" / "other-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(info.parent), str(TESTS_DIR)]))
    monkeypatch.delenv("DISPLAY", raising=False)
    return info.parent


@pytest.fixture(autouse=True)
def _no_camera_of_this_computer(tmp_path, monkeypatch):
    """Hide this computer's own cameras from the search for devices."""
    monkeypatch.setattr(opencv, "DEVICE_LINKS_DIR", tmp_path)


@pytest.fixture
def piper(tmp_path):
    """A lab with one simulated Piper and a scene camera."""
    with piper_lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def pipers(tmp_path):
    """A lab with two simulated Pipers, a scene camera and a camera on the right wrist."""
    with piper_lab(tmp_path, "sim-piper-dual", ("scene", "wrist_right")) as lab:
        yield lab


@pytest.fixture
def fr3(tmp_path):
    """A lab with one simulated Franka FR3 and a scene camera."""
    with franka_lab(tmp_path) as lab:
        yield lab


@pytest.fixture(params=["piper", "fr3"])
def lab(request):
    """Run the test once with `piper` and once with `fr3`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def answers(monkeypatch):
    """A function that sets the text that the user types on standard input."""
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))
