"""One simulated arm's motors and sensors. The caller holds the world's lock."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector
from showharness.sim.rehearsal.scene import FIRST_JOINTS
from showharness.sim.rehearsal.state import Posture
from showharness.sim.tabletop.spec import ArmSpec

SETTLE_S = 0.1
"""The servos lag their targets by 20 ms, and have caught up after this long."""
GRIPPER_SPEED = 0.1
"""Of the width, in metres a second."""


@dataclass(frozen=True)
class Ramp:
    """Takes targets along a straight line, in simulated time. `seconds` is at its peak speed."""

    start: Vector
    end: Vector
    began: float
    seconds: float

    @property
    def duration(self) -> float:
        """The ease peaks at 1.5 times its mean speed."""
        return max(1.5 * self.seconds, 1e-6)

    def at(self, now: float) -> Vector:
        phase = min(1, (now - self.began) / self.duration)
        return self.start + (self.end - self.start) * phase**2 * (3 - 2 * phase)


class Servos:
    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, name: str, spec: ArmSpec):
        self._data, self._hand = data, data.body(f"{name}/hand")
        self._bodies = model.body_rootid == model.body(f"{name}/hand").rootid
        self._base = np.array(spec.base)
        self._to_base = Rotation.from_euler("z", -spec.yaw_degrees, degrees=True).as_matrix()
        own = self._bodies[model.jnt_bodyid]
        hinges = np.flatnonzero(own & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE))
        slides = np.flatnonzero(own & (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE))
        self._joints, self._fingers = model.jnt_qposadr[hinges], model.jnt_qposadr[slides]
        self._motors = tuple(np.flatnonzero(np.isin(model.actuator_trnid[:, 0], hinges)).tolist())
        self._gripper = (model.actuator(f"{name}/gripper").id,)
        self._ramps: dict[tuple[int, ...], Ramp] = {}
        """Those under way, by their actuators."""
        opening = model.jnt_range[slides, 1].sum()
        self.restore(Posture(joints=FIRST_JOINTS[spec.model], width=opening, grip=opening))

    def joints(self) -> Vector:
        return np.asarray(self._data.qpos[self._joints])

    def width(self) -> float:
        return max(0.0, float(self._data.qpos[self._fingers].sum()))

    def force(self) -> Vector:
        """The sum of all contacts on the arm, along the base's axes."""
        return np.asarray(self._to_base @ self._data.cfrc_ext[self._bodies, 3:].sum(axis=0))

    def flange(self) -> Frames:
        pose = np.eye(4)
        pose[:3, :3] = self._to_base @ self._hand.xmat.reshape(3, 3)
        pose[:3, 3] = self._to_base @ (self._hand.xpos - self._base)
        return pose

    def move(self, joints: Vector, seconds: float) -> None:
        self._start(self._motors, joints, seconds)

    def grip(self, width: float) -> None:
        """The actuator drives one finger, and the other mirrors it."""
        way = abs(width - 2 * self._data.ctrl[self._gripper])
        self._start(self._gripper, np.array([width / 2]), way / GRIPPER_SPEED)

    def hold(self) -> None:
        self._ramps.pop(self._motors, None)
        self._data.ctrl[list(self._motors)] = self.joints()

    def moving(self) -> bool:
        return bool(self._ramps)

    def drive(self) -> None:
        """Set the targets for the next step of the physics."""
        now = self._data.time
        for actuators, ramp in list(self._ramps.items()):
            self._data.ctrl[list(actuators)] = ramp.at(now)
            if now > ramp.began + ramp.duration + SETTLE_S:
                del self._ramps[actuators]

    def posture(self) -> Posture:
        grip = 2 * self._data.ctrl[self._gripper]
        return Posture(joints=tuple(self.joints()), width=self.width(), grip=grip)

    def restore(self, posture: Posture) -> None:
        self._data.qpos[self._joints] = posture.joints
        self._data.qpos[self._fingers] = posture.width / 2
        self._data.ctrl[self._gripper] = posture.grip / 2
        self.hold()

    def _start(self, actuators: tuple[int, ...], end: Vector, seconds: float) -> None:
        start = self._data.ctrl[list(actuators)]
        self._ramps[actuators] = Ramp(start, end, self._data.time, seconds)
