import subprocess
import sys

import pytest

from showharness import ShowHarnessError
from showharness.sim.cameras import MujocoCameras, mujoco

MODEL = "<mujoco><worldbody><camera name='top'/></worldbody></mujoco>"


def test_a_wrong_size_or_camera_is_named():
    model = mujoco.MjModel.from_xml_string(MODEL)
    with pytest.raises(ShowHarnessError, match="one whole number"):
        MujocoCameras(model, mujoco.MjData(model), (64, 64))
    with pytest.raises(ShowHarnessError, match="Choose one of: top"):
        MujocoCameras(model, mujoco.MjData(model)).project("scene", (0, 0, 0))


@pytest.mark.slow
def test_a_large_picture_is_drawn_and_an_unclosed_renderer_ends_quietly():
    program = f"""
from showharness.sim.cameras import MujocoCameras, mujoco
model = mujoco.MjModel.from_xml_string({MODEL!r})
cameras = MujocoCameras(model, mujoco.MjData(model), 700)
print(cameras.picture("top").shape)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("(700, 700, 3)\n", "")
