import os
import subprocess
import sys

import pytest
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.deploy.evaluation import evaluate
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.scene import MJCF_FOLDER
from showharness.sim.tabletop.spec import BUILT_IN_RIGS, SimSpec

VERSION_1 = (FIXTURES / "rig-v1.toml").read_text()


def write(folder, text):
    (folder / "rig.toml").write_bytes(text.encode())
    return folder / "rig.toml"


@pytest.mark.slow
def test_a_rig_file_may_name_its_own_mjcf(tmp_path):
    longer = (MJCF_FOLDER / "franka.xml").read_text().replace('pos="0 0 0.333"', 'pos="0 0 0.4"')
    (tmp_path / "bras élevé.xml").write_text(longer)
    file = write(tmp_path, VERSION_1.replace('"franka"', '"bras élevé.xml"'))
    with open_rig(file, "lift") as rig:
        assert rig.simulator.world.data.body("arm/link1").xpos[2] == pytest.approx(0.4)
    assert evaluate(file, "lift", "expert", range(2)).successes == 2


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    windows = "\ufeff" + VERSION_1.replace("\n", "\r\n").replace('"franka"', '"Franka"')
    assert SimSpec.read(write(tmp_path, windows)) == SimSpec.read(FIXTURES / "rig-v1.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version must be 1.*upgrade"),
        ("version = 1", "version = ", "line 1"),
        ("yaw_degrees", "yaw", "arms.arm: there is no key 'yaw'"),
        ("0.35]", "0.001]", "low must be below high"),
        ("0.35]", "nan]", "workspace"),
        ("home = [0.0,", "home = [0.9,", "home must be inside"),
        ("base = [0.5,", "base = [2.5,", "cannot point down"),
        ("[-0.46, 0.0, 0.42]", "[0.03, 0.0, 0.9]", "defines forward"),
        ('"franka"', '"ur5.xml"', "ur5.xml does not exist"),
        ('"franka"', '"rig.toml"', "cannot load"),
        ('"franka"', '"bare.xml"', "a site named tool"),
    ],
)
def test_a_bad_rig_file_names_its_fault(old, new, message, tmp_path):
    (tmp_path / "bare.xml").write_text("<mujoco/>")
    with pytest.raises(ShowHarnessError, match=message):
        open_rig(write(tmp_path, VERSION_1.replace(old, new)), "lift")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="EGL is for Linux")
def test_a_missing_render_driver_is_named_with_its_fix():
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "showharness.cli",
            "run",
            "--rig=sim-franka",
            "--task=lift",
            "--policy=expert",
        ],
        env=os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": "none.json"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "apt-get install libegl1" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_the_left_arm_is_first_whatever_the_order_in_the_file(tmp_path):
    head, left, right = BUILT_IN_RIGS["sim-piper-dual"].read_text().split("[arms.")
    assert list(SimSpec.read(write(tmp_path, "[arms.".join([head, right, left]))).arms) == [
        "left",
        "right",
    ]
