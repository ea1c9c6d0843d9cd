"""From `rig init` to a calibrated rig, and home and park."""

import json
import math
import re
import shutil
import socket
import struct
import sys
import threading

import numpy as np
import pytest
from PIL import Image
from stand_ins.lab import TABLE_MARKS
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.interpreters.arms import piper_link
from showharness.interpreters.arms.piper import piper_chain
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.rig.calibration import Calibration
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup import poses
from showharness.interpreters.setup.calibrate import calibrate, open_calibration_rig
from showharness.interpreters.setup.check import RigChecker
from showharness.interpreters.setup.directions import locate_fingers
from showharness.interpreters.setup.jog import prepare_joggers


def failures(file):
    return {f.name: f.detail for f in RigChecker(read_rig(file)).run() if not f.ok}


def filled(cli, tmp_path, kind, *values):
    cli("rig init", kind, "--out", file := tmp_path / "rig.toml")
    text = file.read_text()
    for value in values:
        text = text.replace('= ""', f'= "{value}"', 1)
    file.write_text(text)
    return file


@pytest.mark.parametrize("kind", ["franka", "piper", "piper-dual"])
def test_a_new_rig_file_has_no_address_and_runs_nothing(kind, cli, refusal, tmp_path):
    file = filled(cli, tmp_path, kind)
    message = refusal("run --task Lift --policy random --rig", file)
    for missing in (
        "address in",
        "device in [cameras.scene]",
        "table height",
        "directions",
        "pictures",
    ):
        assert missing in message
    assert ("base position" in message) == (kind == "piper-dual")
    assert "failed" in refusal("rig check --rig", file)
    assert "exists already" in refusal("rig init", kind, "--out", file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_speed", "max_sped", "no key 'max_sped': write max_speed"),
        ("grip_torque", "Grip_Torque", "write grip_torque"),
        ("[limits]", "[limit]", "write limits"),
        ('"piper"', '"pipper"', "franky"),
        ("max_speed = 0.1", "max_speed = 5", "max_speed"),
        ("max_speed = 0.1", "max_speed = nan", "max_speed"),
        ('device = ""', 'device = "/dev/video0"', "changes on replugging"),
        ('address = ""', 'address = "x"', "x is named twice"),
        ("cameras.scene", "cameras.front", r"add \[cameras.scene\]"),
    ],
)
def test_a_bad_rig_file_names_its_fault(old, new, message, cli, tmp_path):
    file = filled(cli, tmp_path, "piper-dual")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ShowHarnessError, match=message):
        read_rig(file)


def test_a_version_1_rig_and_calibration_open_whole():
    """The rig has every key of every driver, and so is not the one that was calibrated."""
    spec = read_rig(FIXTURES / "real-rig-v1.toml")
    assert (spec.missing_calibration(), spec.setup.cameras) == ([], ("scene", "wrist_right"))
    arms = json.loads((spec.calibration_folder / "calibration.json").read_text())["arms"]
    for name, arm in arms.items():
        del arm["parked_points"]  # the other arm is read now
        opened = spec.read_calibration(name).model_dump(mode="json", exclude={"model", "identity"})
        assert opened == arm | {"cameras": {}}


def test_a_version_2_calibration_opens_whole():
    folder = FIXTURES / "real-rig-v2.calibration"
    arms = json.loads((folder / "calibration.json").read_text())["arms"]
    opened = Calibration.read(folder).model_dump(mode="json")["arms"]
    assert opened == {name: arm | {"cameras": {}} for name, arm in arms.items()}


def test_a_version_3_calibration_opens_whole():
    folder = FIXTURES / "real-rig-v3.calibration"
    text = (folder / "calibration.json").read_text()
    assert Calibration.read(folder).model_dump_json(indent=2) + "\n" == text


def test_with_no_sdk_bus_or_camera_check_names_each(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "piper_sdk", None)
    file = filled(cli, tmp_path, "piper", "no-such-bus", tmp_path / "absent", "000000000000")
    file.write_text(re.sub(r'(wrist\]\ndriver = )"opencv"', r'\1"realsense"', file.read_text()))
    found = failures(file)
    assert 'pip install ".[piper]"' in found["arm: SDK"]
    assert "no interface no-such-bus" in found["arm: bus"]
    assert "Plug it in" in found["scene: camera"]
    assert "RealSense" in found["wrist: camera"]
    assert "rig calibrate" in found["calibration"]


def test_a_franka_of_another_firmware_gets_its_install_line(cli, tmp_path):
    def refuse():
        while True:
            with server.accept()[0] as client:
                if request := client.recv(64):
                    client.sendall(request[:8] + struct.pack("<IBH", 15, 1, 6))
                    client.recv(64)
                    return

    file = filled(cli, tmp_path, "franka", host := "127.78.0.1")
    assert "No Franka answers" in failures(file)["arm: connection"]
    file.write_text(file.read_text().replace("realtime = true", "realtime = false"))
    with socket.create_server((host, 1337)) as server:
        threading.Thread(target=refuse, daemon=True).start()
        assert "by-robot-server-version/6/" in failures(file)["arm: state"]


def test_check_passes_a_sound_rig_and_shows_a_bumped_camera(lab, cli):
    assert failures(lab.file).keys() <= {"arm: latency"}  # which is this computer's load
    lab.board["bump"] = 12
    inspection = RigChecker(read_rig(lab.file))
    assert "has moved" in inspection.run()[-1].detail
    inspection.write_snapshot(snapshot := lab.file.with_suffix(".png"))
    assert Image.open(snapshot).size == (960, 360)
    assert not lab.board["moves"]


def test_swapped_cameras_are_noticed_by_run(pipers, refusal):
    for old, new in (("scene", "x"), ("wrist_right", "scene"), ("x", "wrist_right")):
        pipers.edit(f'device = "{old}"', f'device = "{new}"')
    assert "swapped" in failures(pipers.file)["scene: view"]
    assert "swapped" in refusal("run --task Lift --policy random --yes --rig", pipers.file)
    assert (pipers.file.with_suffix(".calibration") / "overlay-scene.png").exists()


class CalibratingOperator:
    """Agrees to everything, and brings the arm where it is asked for: by keys, or as if by hand."""

    def __init__(self, lab, places=()):
        self.lab, self.places, self.keys, self.seen = lab, list(places), "", []

    def choose(self, question, keys):
        self.seen.append((question, self.lab.arm.joints(), self.lab.truth().position))
        if keys == "yn":
            return "y"
        if question.startswith("Move"):
            name, (place, self.keys) = question.split()[1], self.places.pop(0)
            self._carry(name, place)
        key, self.keys = self.keys[:1] or "\n", self.keys[1:]
        return key

    def _carry(self, name, place):
        chain, goal = piper_chain((1, 8, 2)), np.diag([1.0, -1, -1, 1])
        goal[:3, 3] = self.lab.to_arm_frame(name, np.array(place))[0] + (0, 0, 0.126 - 0.12)
        self.lab.wait(50)  # for the last command to arrive
        with self.lab.pipers.lock:
            self.lab.pipers.arms[name].put(chain.solve(goal, chain.ready))
        self.lab.wait(600)  # feedback any older would be a fault


def test_a_piper_starts_safely_from_its_zero_pose_and_parks_again(piper, refusal, answers):
    with piper.pipers.lock:
        piper.arm.put(np.radians([0, -0.5, 0.5, 0, 0, 0]))  # it rests a little past its ranges
    piper.wait(200)
    assert "rig home" in refusal("run --task Lift --policy random --yes --rig", piper.file)
    answers("n")
    assert "you answered no" in refusal("rig home --rig", piper.file)
    assert 0x155 not in piper.arm.heard
    person = CalibratingOperator(piper)
    with RealRig(read_rig(piper.file), cameras=False) as rig:
        poses.go_home(rig, person)
        assert piper.truth().position == pytest.approx([0.28, 0, 0.13], abs=0.002)
        _, joints, places = zip(*person.seen, strict=True)
        assert np.degrees(np.abs(np.diff(joints, axis=0))).max() < 15.5
        assert np.linalg.norm(np.diff(places, axis=0), axis=1).max() < 0.085
        piper.assert_held(closed=False)
        poses.park(rig, person)
    assert not piper.arm.enabled
    assert np.degrees(np.abs(person.seen[-1][1])).max() < 1


def test_calibration_finds_the_table_the_bases_and_the_directions(pipers):
    """The cameras look along +x, and the arms face each other across it."""
    spec = read_rig(pipers.file)
    shutil.rmtree(spec.calibration_folder)
    places = []
    for side in (1, -1):
        at = lambda x, y, z, side=side: (x, side * y, z)  # noqa: E731
        places += [(at(0.12, 0.2, 0.0301), "3f2rr1fffff" if side == 1 else "3f")]
        places += [((*mark[:2], 0.08), "") for mark in TABLE_MARKS]
        places += [(at(-0.1, 0.05, 0.06), ""), (at(0.1, 0.25, 0.17), "")]
        places += [(at(0.12, 0.15, 0.13), ""), (at(0, 0.15, 0.13), "")]  # the first is outside
    with open_calibration_rig(spec) as calibration_rig:
        calibrate(calibration_rig, CalibratingOperator(pipers, places))
    left, right = spec.read_calibration("left"), spec.read_calibration("right")
    assert (left.table_z, right.table_z) == pytest.approx((-0.12, -0.12), abs=0.001)
    between = np.linalg.inv(left.placement()) @ right.placement()
    assert between[:2, 3] == pytest.approx((0.8, 0), abs=0.005)
    assert (left.heading, right.heading) == pytest.approx((math.pi / 2, -math.pi / 2), abs=0.1)
    with open_rig(pipers.file, "Lift") as rig:
        assert rig.is_at_home()
        assert not rig.drifts()
    pipers.edit("[arms.left]", "[arms.left]\nfinger_reach = 0.03")
    assert (
        read_rig(pipers.file).missing_calibration()[0].startswith("left's park pose, table height")
    )


def test_calibration_keeps_two_arms_apart_and_giving_up_loses_nothing(
    pipers, cli, refusal, answers, monkeypatch
):
    # The stand-ins share this process. On a busy machine, starting cameras delays their reports.
    monkeypatch.setattr(piper_link, "STALE_AGE_S", 5)
    pipers.edit("[limits]", "[limits]\narm_distance = 0.5")
    spec = read_rig(pipers.file)
    whole = Calibration.read(spec.calibration_folder)
    for _ in range(2):
        answers("n")
        assert "you answered no" in refusal("rig calibrate --cameras --rig", pipers.file)
    assert Calibration.read(spec.calibration_folder / "previous") == whole
    assert (spec.calibration_folder / "previous" / "scene.png").exists()
    assert cli("rig home --rig", pipers.file) == "Home.\n"
    with open_calibration_rig(spec) as calibration_rig:
        person = CalibratingOperator(pipers)
        jog = prepare_joggers(calibration_rig, person)["left"]
        start = jog.arm.state().pose
        keys = iter("w\n")  # toward the other arm
        person.choose = lambda *_: next(keys)
        jog.steer("Move")
        assert jog.arm.state().pose == pytest.approx(start, abs=1e-4)


def test_the_fingers_are_located_to_a_fraction_of_a_pixel():
    def located(shift):
        large = np.zeros((600, 800, 3), np.uint8)
        large[250 + shift : 330 + shift, 380 + shift : 420 + shift] = 200
        picture = np.array(Image.fromarray(large).reduce(10))
        return locate_fingers(picture, np.zeros_like(picture))

    for shift in range(10):
        assert located(shift) - located(0) == pytest.approx([shift / 10] * 2, abs=0.2)
