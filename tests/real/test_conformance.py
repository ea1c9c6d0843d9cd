"""One suite, on the simulated arms and through the makers' SDKs."""

import json
import re
import socketserver
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from stand_ins.arm_shapes import write_shaped_rig
from stand_ins.lab import TESTS_DIR

from showharness import ShowHarnessError
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.arms.piper import piper_chain
from showharness.interpreters.conformance import CHECKS, Conformance
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sim-franka", "sim-piper"])
def test_a_simulated_arm_conforms(name):
    with open_rig(name, "lift") as rig:
        for check in CHECKS:
            check(Conformance(rig))


def test_a_driver_conforms_by_the_stand_ins_own_state(lab):
    with open_rig(lab.file, "Conform.") as rig:
        for check in CHECKS:
            check(Conformance(rig, truth=lab.truth))


def test_a_better_measure_shows_a_wrong_table_where_the_driver_has_no_flange(tmp_path, install):
    """The arm has the geometry of an older firmware."""
    file, machine = write_shaped_rig(tmp_path, install, "piper")
    tool = np.eye(4)
    tool[2, 3] = 0.126

    def truth():
        return Setpoint.from_matrix(
            piper_chain((1, 5, 7)).frames(machine.joints)[-1] @ tool, closed=False
        )

    with open_rig(file, "Conform.") as rig, pytest.raises(ShowHarnessError, match=r"9\.9 mm and"):
        Conformance(rig, truth=truth).the_geometry_is_right()


@pytest.mark.parametrize(
    ("opens_to", "message"),
    [(0, "gripper did not open: its fingers are 0 mm"), (0.04, "did not open as far as `opening`")],
)
def test_the_suite_fails_a_release_that_fails(opens_to, message, tmp_path, install):
    file, machine = write_shaped_rig(tmp_path, install, "franka")
    machine.opens_to = opens_to
    with open_rig(file, "Conform.") as rig, pytest.raises(ShowHarnessError, match=message):
        Conformance(rig).the_gripper_closes_and_opens()


@pytest.mark.parametrize("right_at_home", [False, True])
def test_the_suite_fails_a_wrong_table(right_at_home, tmp_path, install, refusal, answers):
    """One table is of another model. In the other, the last joint turns the wrong way."""
    file, machine = write_shaped_rig(tmp_path, install, "piper", table_z=-0.12)
    frames = machine.chain.frames
    backward = SimpleNamespace(frames=lambda joints: frames(joints * (1, 1, 1, 1, 1, -1)))
    machine.true_chain = backward if right_at_home else piper_chain((1, 8, 2), "piper-l")
    answers("y")
    assert "the `Chain` of your own driver" in refusal("rig conform --rig", file)
    assert bool(machine.commands) == right_at_home


@pytest.mark.parametrize("reports", [False, True])
def test_the_suite_says_when_it_cannot_see_a_wrong_table(reports, tmp_path, install, capsys):
    file, machine = write_shaped_rig(tmp_path, install, "franka")
    machine.true_chain = machine.chain if reports else None
    with open_rig(file, "Conform.") as rig:
        CHECKS[0](Conformance(rig))
    assert ("reports no flange pose" in capsys.readouterr().err) != reports


class Controller(socketserver.StreamRequestHandler):
    """What the manual's example talks to. It arrives at once."""

    def handle(self):
        state = {"joints": np.radians([0, -90, 90, -90, -90, 0]).tolist(), "width": 0.08}
        for line in self.rfile:
            state |= {key: value for key, value in json.loads(line).items() if key in state}
            self.wfile.write(json.dumps(state | {"busy": False}).encode() + b"\n")


@pytest.mark.slow
def test_the_manuals_example_arm_passes_rig_conform(plugins, tmp_path, cli, answers):
    page = (TESTS_DIR.parent / "docs" / "own-arm.md").read_text()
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
        Calibration(arms={"a": spec.read_calibration("a").model_copy(update=known)}).write(
            spec.calibration_folder
        )
        write_picture(spec.picture_path("scene"), np.zeros((8, 8, 3), np.uint8))
        answers("y")
        assert cli("rig conform --rig", file) == "Every check passed.\n"
