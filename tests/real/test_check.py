"""What `rig check` tells of cameras that are not named yet, and of an arm's force."""

import time

import numpy as np
import pytest
from PIL import Image
from stand_ins.in_memory_rig import InMemoryArm, open_in_memory_rig

from showharness import Fault
from showharness.interpreters.arms import Force
from showharness.interpreters.cameras import opencv
from showharness.interpreters.driver_lookup import CheckResult
from showharness.interpreters.rig import read_rig
from showharness.interpreters.setup.check import RigChecker


@pytest.mark.slow
def test_each_free_camera_is_listed_once_with_its_picture(tmp_path, cli, refusal, monkeypatch):
    def start(camera, settings):
        if "busy" in settings.device:
            raise Fault("it does not open")
        camera.red = 200 if "twin" in settings.device else 100

    def grab(camera):
        time.sleep(0.01)
        return np.full((480, 640, 3), (camera.red, 0, time.monotonic_ns() % 251), np.uint8)

    links = {"id/named": 0, "path/0": 0, "id/twin": 1, "path/1": 1, "path/2": 2, "path/busy": 3}
    for link, node in links.items():
        (path := tmp_path / f"by-{link}-index0").parent.mkdir(exist_ok=True)
        (tmp_path / f"video{node}").touch()
        path.symlink_to(tmp_path / f"video{node}")
    monkeypatch.setattr(opencv, "DEVICE_LINKS_DIR", tmp_path)
    members = {"__init__": start, "grab": grab, "close": lambda _: None, "WARM_UP_S": 0}
    for name, value in members.items():
        monkeypatch.setattr(opencv.OpenCVSource, name, value)
    cli("rig init piper --out", file := tmp_path / "rig.toml")
    named = f'device = "{tmp_path}/by-path/0-index0"'
    file.write_text(file.read_text().replace('device = ""', named, 1))

    found = [f for f in RigChecker(read_rig(file)).run() if f.name.startswith("found")]
    assert [(f.detail.split('"')[3], f.ok) for f in found] == [
        (f"{tmp_path}/by-{link}-index0", link != "path/busy")
        for link in ("id/twin", "path/2", "path/busy")
    ]
    refusal("rig check --rig", file)
    snapshot = np.array(Image.open(file.with_suffix(".check.png")))
    assert snapshot[200, 240::480, 0].tolist() == [200, 100, 100]  # the last is the named one


@pytest.mark.parametrize(
    ("force", "own", "told"),
    [
        (None, [], "the driver reports none, so max_force cannot stop the arm"),
        (Force(np.array([3.0, 0, 4]), measured=True), [], "measured, and 5.0 N now"),
        (Force(np.zeros(3), measured=False), [], "estimated, and 0.0 N now"),
        (None, [CheckResult("force", True, "in its own words")], "in its own words"),
    ],
)
def test_it_tells_of_an_arms_force_once(force, own, told, tmp_path, install, monkeypatch):
    (rig := open_in_memory_rig(tmp_path, install)).close()
    monkeypatch.setattr(InMemoryArm, "force", lambda _: force)
    monkeypatch.setattr(InMemoryArm, "findings", lambda _: iter(own))
    findings = [f for f in RigChecker(rig.spec).run() if f.name == "arm: force"]
    assert [(f.ok, f.detail) for f in findings] == [(True, told)]
