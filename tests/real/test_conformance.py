"""One suite, on the simulated arms and through the makers' SDKs."""

import json
import re
import socketserver
import threading

import numpy as np
import pytest
from stand_ins.lab import TESTS

from showharness import ShowHarnessError
from showharness.interpreters.conformance import CHECKS, Conformance
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture


@pytest.mark.parametrize("name", ["sim-franka", "sim-piper"])
def test_a_simulated_arm_conforms(name):
    with open_rig(name, "lift") as rig:
        for check in CHECKS:
            check(Conformance(rig))


def test_a_driver_conforms_by_the_stand_ins_own_state(lab):
    with open_rig(lab.file, "Conform.") as rig:
        for check in CHECKS:
            check(Conformance(rig, truth=lab.truth))


def test_the_suite_fails_an_arm_with_the_wrong_geometry(piper):
    """Its own feedback agrees with itself, and only the truth shows the other firmware's table."""
    piper.arm.firmware = "S-V1.5-7"
    with open_rig(piper.file, "Conform.") as rig, pytest.raises(ShowHarnessError, match="mm and"):
        Conformance(rig, truth=piper.truth).every_unit_lands()


class Controller(socketserver.StreamRequestHandler):
    """What the manual's example talks to. It arrives at once."""

    def handle(self):
        state = {"joints": np.radians([0, -90, 90, -90, -90, 0]).tolist(), "width": 0.08}
        for line in self.rfile:
            state |= {key: value for key, value in json.loads(line).items() if key in state}
            self.wfile.write(json.dumps(state | {"busy": False}).encode() + b"\n")


def test_the_manuals_example_arm_passes_rig_conform(plugins, tmp_path, cli, answers):
    page = (TESTS.parent / "docs" / "own-arm.md").read_text()
    (plugins / "example_arm.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    with socketserver.TCPServer(("127.0.0.1", 0), Controller) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        arm = f'driver = "example"\naddress = "127.0.0.1"\nport = {server.server_address[1]}'
        camera = 'driver = "opencv"\ndevice = "unused"'
        (file := tmp_path / "rig.toml").write_text(
            f"version = 1\n[arms.a]\n{arm}\n[cameras.scene]\n{camera}"
        )
        spec, ready = read_rig(file), tuple(np.radians([0, -90, 90, -90, -90, 0]).tolist())
        box = Workspace((-0.7, -0.4, 0), (-0.3, 0.1, 0.45))
        known = {"park": ready, "home": ready, "table_z": 0.0, "heading": 0.0, "workspace": box}
        Calibration(arms={"a": spec.measured("a").model_copy(update=known)}).write(spec.folder)
        write_picture(spec.picture_path("scene"), np.zeros((8, 8, 3), np.uint8))
        answers("y")
        assert cli("rig conform --rig", file) == "Every check passed.\n"
