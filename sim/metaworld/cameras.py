"""Three of Meta-World's own cameras, upright and quick to draw."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from showharness.sim.cameras import MujocoCameras

CAMERAS = {"scene": "behindGripper", "wrist": "gripperPOV", "corner": "corner4"}
FOVY_DEGREES = {"behindGripper": 50, "corner4": 36}
"""Narrower than Meta-World's 60, which leaves a puck four pixels wide in a model's picture."""
ARM_GROUP = 5
"""A group of geoms that Meta-World does not use."""


class MetaWorldCameras:
    """They change what is drawn, and nothing that the physics reads."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        model.light_castshadow[:], model.mat_reflectance[:] = False, 0
        for name, degrees in FOVY_DEGREES.items():
            model.camera(name).fovy[:] = degrees
        upside_down = model.camera("corner4").quat
        mujoco.mju_mulQuat(upside_down, upside_down.copy(), np.array([0.0, 0, 0, 1]))
        model.geom_group[_arm_geoms(model)] = ARM_GROUP
        self._cameras = MujocoCameras(model, data)

    def picture(self, camera: str) -> NDArray[np.uint8]:
        """The cameras on the hand leave the arm out, as `scene` is often inside its base."""
        self._cameras.options.geomgroup[ARM_GROUP] = camera == "corner"
        return self._cameras.picture(CAMERAS[camera])

    def project(self, camera: str, point: NDArray[np.float64]) -> tuple[float, float] | None:
        return self._cameras.project(CAMERAS[camera], point)

    def close(self) -> None:
        self._cameras.close()


def _arm_geoms(model: mujoco.MjModel) -> NDArray[np.bool_]:
    """The robot's visible geoms, but for the wrist and the gripper."""
    hand = {model.body("right_l6").id}
    for body in range(model.nbody):  # parents come first
        if model.body_parentid[body] in hand:
            hand.add(body)
    of_arm = model.body_rootid[model.geom_bodyid] == model.body("base").id
    visible = mujoco.MjvOption().geomgroup[model.geom_group] > 0
    return np.asarray(of_arm & visible & ~np.isin(model.geom_bodyid, list(hand)))
