"""Puts a table, arms, cameras and a task's props into one MuJoCo model."""

import math
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError, reason
from showharness.sim.tabletop.props import Prop
from showharness.sim.tabletop.spec import BUILT_IN_ARMS, ArmSpec, CameraSpec, SimSpec

MODELS = Path(__file__).parent / "models"


def load_arm(spec: ArmSpec) -> mujoco.MjSpec:
    """An arm's MJCF, checked for the four names that the simulator relies on."""
    path = MODELS / f"{spec.model}.xml" if spec.model in BUILT_IN_ARMS else Path(spec.model)
    if not path.is_file():
        raise ShowHarnessError(
            f"The arm model {path} does not exist. Name franka, piper or an MJCF file."
        )
    try:
        arm = mujoco.MjSpec.from_file(str(path))
        arm.compile()
    except ValueError as error:
        raise ShowHarnessError(f"MuJoCo cannot load {path}: {reason(error)}.") from error
    needed = {
        "a site named tool": arm.site("tool"),
        "a camera named wrist": arm.camera("wrist"),
        "an actuator named gripper": arm.actuator("gripper"),
        "a keyframe named home": arm.key("home"),
    }
    if missing := [what for what, found in needed.items() if found is None]:
        raise ShowHarnessError(f"{path} needs {' and '.join(missing)}. See docs/simulation.md.")
    return arm


def build_scene(spec: SimSpec, props: Sequence[Prop]) -> mujoco.MjModel:
    scene = mujoco.MjSpec.from_file(str(MODELS / "table.xml"))
    _add_camera(scene, spec.scene_camera)
    for name, arm in spec.arms.items():
        _add_arm(scene, name, arm)
    for prop in props:
        prop.add_to(scene)
    model = scene.compile()
    for name, arm in spec.arms.items():
        _roll_wrist_camera(model.camera(f"{name}/wrist").quat, arm, spec.scene_camera.heading)
    return model


def _add_camera(scene: mujoco.MjSpec, camera: CameraSpec) -> None:
    back = np.subtract(camera.position, camera.look_at)
    right = np.cross((0, 0, 1), back)
    scene.worldbody.add_camera(
        name="scene",
        pos=camera.position,
        xyaxes=[*right, *np.cross(back, right)],
        fovy=camera.fovy_degrees,
    )


def _add_arm(scene: mujoco.MjSpec, name: str, spec: ArmSpec) -> None:
    x, y, z = spec.base
    if z > 0:
        scene.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=(0.05, 0.05, z / 2),
            pos=(x, y, z / 2),
            rgba=(0.45, 0.47, 0.5, 1),
        )
    arm = load_arm(spec)
    for key in list(arm.keys):
        arm.delete(key)
    arm.option = scene.option
    mount = scene.worldbody.add_frame(pos=spec.base, euler=(0, 0, spec.yaw_degrees))
    scene.attach(arm, prefix=f"{name}/", frame=mount)


def _roll_wrist_camera(quat: np.ndarray, spec: ArmSpec, heading: float) -> None:
    """Keep forward up the wrist picture. An arm's MJCF has it so for an arm facing the camera."""
    roll = Rotation.from_euler("z", heading + math.pi - math.radians(spec.yaw_degrees))
    quat[:] = (Rotation.from_quat(quat, scalar_first=True) * roll).as_quat(scalar_first=True)
