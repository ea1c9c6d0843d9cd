import io
import os
import sys

import pytest
from stand_ins.lab import TESTS, franka_lab, piper_lab

from showharness.interpreters.cameras import opencv

ENTRY_POINTS = """
[showharness.cameras]
rendered = stand_ins.camera:Rendered
[showharness.arms]
example = example_arm:ExampleArm
"""
collect_ignore_glob = [] if sys.platform == "linux" else ["*"]


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    """The folder of another package, installed as pip would leave it. No real display is heard."""
    (info := tmp_path / "site" / "other-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(info.parent), str(TESTS)]))
    monkeypatch.delenv("DISPLAY", raising=False)
    return info.parent


@pytest.fixture(autouse=True)
def _no_camera_of_this_computer(tmp_path, monkeypatch):
    monkeypatch.setattr(opencv, "DEVICE_LINKS_DIR", tmp_path)


@pytest.fixture
def piper(tmp_path):
    with piper_lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def pipers(tmp_path):
    with piper_lab(tmp_path, "sim-piper-dual", ("scene", "wrist_right")) as lab:
        yield lab


@pytest.fixture
def fr3(tmp_path):
    with franka_lab(tmp_path) as lab:
        yield lab


@pytest.fixture(params=["piper", "fr3"])
def lab(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def answers(monkeypatch):
    """Sets what the person types."""
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))
