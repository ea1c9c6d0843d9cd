"""Renders three of Meta-World's own cameras, with settings that are fast without a GPU."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from showharness.sim.cameras import MujocoCameras

CAMERAS = {"scene": "behindGripper", "wrist": "gripperPOV", "corner": "corner4"}
"""A map from each camera's name in datasets to its name in Meta-World."""
FOVY_DEGREES = {"behindGripper": 50, "corner4": 36}
"""Vertical fields of view. At Meta-World's 60 degrees, a policy sees a puck 4 pixels wide."""
ARM_GROUP = 5
"""A geom group that Meta-World does not use. The arm is put in it, so that it can be hidden."""


class MetaWorldCameras:
    """Renders an environment. It changes how the model is drawn, but not its physics."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        # Anti-aliasing, shadows and reflections are slow without a GPU.
        model.vis.quality.offsamples = 0
        model.vis.quality.shadowsize = 0
        model.light_castshadow[:] = False
        model.mat_reflectance[:] = 0
        for name, degrees in FOVY_DEGREES.items():
            model.camera(name).fovy[:] = degrees
        # Meta-World's corner camera is upside down, so roll it by half a turn.
        corner_quat = model.camera("corner4").quat
        mujoco.mju_mulQuat(corner_quat, corner_quat.copy(), np.array([0.0, 0, 0, 1]))  # w, x, y, z
        model.geom_group[_arm_geom_mask(model)] = ARM_GROUP
        self._cameras = MujocoCameras(model, data)

    def picture(self, camera: str, size: int | None = None) -> NDArray[np.uint8]:
        """Return an RGB picture, by default at the size that datasets have.

        Only the `corner` camera shows the arm. It is hidden from the other cameras, because the
        `scene` camera is often inside the arm's base.
        """
        self._cameras.options.geomgroup[ARM_GROUP] = camera == "corner"
        if size:
            return self._cameras.sharp_picture(CAMERAS[camera], size)
        return self._cameras.picture(CAMERAS[camera])

    def project(self, camera: str, point: NDArray[np.float64]) -> tuple[float, float] | None:
        """Return where a point appears in a picture, as `MujocoCameras.project` does."""
        return self._cameras.project(CAMERAS[camera], point)

    def close(self) -> None:
        """Free the renderer."""
        self._cameras.close()


def _arm_geom_mask(model: mujoco.MjModel) -> NDArray[np.bool_]:
    """Return a mask of the robot's visible geoms, without those of the wrist and the gripper."""
    hand_bodies = {model.body("right_l6").id}  # the last link of the Sawyer arm
    for body in range(model.nbody):  # MuJoCo lists a parent before its children
        if model.body_parentid[body] in hand_bodies:
            hand_bodies.add(body)
    on_robot = model.body_rootid[model.geom_bodyid] == model.body("base").id
    visible = mujoco.MjvOption().geomgroup[model.geom_group] > 0
    on_hand = np.isin(model.geom_bodyid, list(hand_bodies))
    return np.asarray(on_robot & visible & ~on_hand)
