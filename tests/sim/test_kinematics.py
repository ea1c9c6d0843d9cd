"""The MJCF arms against their makers' Denavit-Hartenberg tables."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from showharness.sim.tabletop.scene import MJCF_FOLDER

# alpha (degrees), a, d, joint offset (degrees); then the tool point's distance from the last frame
FRANKA = (
    [
        (0, 0, 0.333, 0),
        (-90, 0, 0, 0),
        (90, 0, 0.316, 0),
        (90, 0.0825, 0, 0),
        (-90, -0.0825, 0.384, 0),
        (90, 0, 0, 0),
        (90, 0.088, 0, 0),
    ],
    0.107 + 0.1034,
)
PIPER = (
    [
        (0, 0, 0.123, 0),
        (-90, 0, 0, -172.22),
        (0, 0.28503, 0, -102.78),
        (90, -0.02198, 0.25075, 0),
        (-90, 0, 0, 0),
        (90, 0, 0.091, 0),
    ],
    0.126,
)


def forward(table, reach, joints):
    position, rotation = np.zeros(3), Rotation.identity()
    for (alpha, a, d, offset), angle in zip(table, joints, strict=True):
        rotation *= Rotation.from_euler("x", alpha, degrees=True)
        position += rotation.apply((a, 0, d))
        rotation *= Rotation.from_euler("z", angle + np.radians(offset))
    return position + rotation.apply((0, 0, reach)), rotation.apply((0, 0, 1))


@pytest.mark.parametrize(("name", "arm"), [("franka", FRANKA), ("piper", PIPER)])
def test_the_tool_point_follows_the_table(name, arm):
    model = mujoco.MjModel.from_xml_path(str(MJCF_FOLDER / f"{name}.xml"))
    data, count, rng = mujoco.MjData(model), len(arm[0]), np.random.default_rng(0)
    for _ in range(50):
        data.qpos[:count] = rng.uniform(*model.jnt_range[:count].T)
        mujoco.mj_kinematics(model, data)
        position, pointing = forward(*arm, data.qpos[:count])
        assert data.site("tool").xpos == pytest.approx(position, abs=1e-6)
        assert data.site("tool").xmat[2::3] == pytest.approx(pointing, abs=1e-6)


def test_the_pipers_flange_at_zero_is_where_its_sdk_says():
    flange, _ = forward(PIPER[0], 0, np.zeros(6))
    assert flange == pytest.approx((0.05613, 0, 0.21327), abs=1e-5)
