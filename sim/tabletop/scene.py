"""Builds one MuJoCo model from the table, the arms, the cameras and a task's props (objects)."""

import math
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError, one_line
from showharness.sim.tabletop.props import Prop
from showharness.sim.tabletop.spec import BUILT_IN_ARMS, ArmSpec, CameraSpec, SimSpec

MJCF_FOLDER = Path(__file__).parent / "models"


def load_arm(spec: ArmSpec) -> mujoco.MjSpec:
    """Load an arm's MJCF, and check that it has the four named parts that the simulator uses."""
    path = MJCF_FOLDER / f"{spec.model}.xml" if spec.model in BUILT_IN_ARMS else Path(spec.model)
    if not path.is_file():
        raise ShowHarnessError(
            f"The arm model {path} does not exist. Set model to franka, piper or the path of an "
            "MJCF file."
        )
    try:
        arm = mujoco.MjSpec.from_file(str(path))
        arm.compile()
    except ValueError as error:
        raise ShowHarnessError(f"MuJoCo cannot load {path}: {one_line(error)}.") from error
    missing = []
    if arm.site("tool") is None:
        missing.append("a site named tool (between the fingertips, with z along the fingers)")
    if arm.camera("wrist") is None:
        missing.append("a camera named wrist (with the arm's base toward the top of its picture)")
    if arm.actuator("gripper") is None:
        missing.append("an actuator named gripper (whose range runs from closed to open)")
    if arm.key("home") is None:
        missing.append("a keyframe named home (near the working posture)")
    if missing:
        raise ShowHarnessError(
            f"{path} needs {' and '.join(missing)}. "
            f"For an example, see {MJCF_FOLDER / 'franka.xml'}."
        )
    return arm


def build_scene(spec: SimSpec, props: Sequence[Prop]) -> mujoco.MjModel:
    """Return the compiled model of a rig and some props. The props are not yet laid out."""
    scene = mujoco.MjSpec.from_file(str(MJCF_FOLDER / "table.xml"))
    _add_scene_camera(scene, spec.scene_camera)
    for name, arm in spec.arms.items():
        _add_arm(scene, name, arm)
    for prop in props:
        prop.add_to(scene)
    model = scene.compile()
    for name, arm in spec.arms.items():
        _roll_wrist_camera(model.camera(f"{name}/wrist").quat, arm, spec.scene_camera.heading)
    return model


def _add_scene_camera(scene: mujoco.MjSpec, camera: CameraSpec) -> None:
    back = np.subtract(camera.position, camera.look_at)
    right = np.cross((0, 0, 1), back)
    up = np.cross(back, right)
    scene.worldbody.add_camera(
        name="scene", pos=camera.position, xyaxes=[*right, *up], fovy=camera.fovy_degrees
    )


def _add_arm(scene: mujoco.MjSpec, name: str, spec: ArmSpec) -> None:
    x, y, z = spec.base
    if z > 0:  # an arm whose base is above the table stands on a block, 10 cm wide
        scene.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=(0.05, 0.05, z / 2),
            pos=(x, y, z / 2),
            rgba=(0.45, 0.47, 0.5, 1),
        )
    arm = load_arm(spec)
    for keyframe in list(arm.keys):
        arm.delete(keyframe)
    arm.option = scene.option
    mount = scene.worldbody.add_frame(pos=spec.base, euler=(0, 0, spec.yaw_degrees))
    scene.attach(arm, prefix=f"{name}/", frame=mount)


def _roll_wrist_camera(quat: np.ndarray, spec: ArmSpec, heading: float) -> None:
    """Roll a wrist camera's quaternion in place, so that forward is at the top of its picture.

    Without this roll, forward is at the top only if the arm faces the scene camera. `heading` is
    the forward direction, in radians about z.
    """
    roll = Rotation.from_euler("z", heading + math.pi - math.radians(spec.yaw_degrees))
    quat[:] = (Rotation.from_quat(quat, scalar_first=True) * roll).as_quat(scalar_first=True)
