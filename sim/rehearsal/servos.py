"""The motors and sensors of one arm in a rehearsal (a simulated rig for practice)."""

from collections import deque
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector
from showharness.sim.rehearsal.scene import INITIAL_JOINTS_RAD
from showharness.sim.rehearsal.state import ArmPosture
from showharness.sim.tabletop.spec import ArmSpec

SETTLE_S = 0.1
"""The wait after a ramp ends, so that the servos (which lag by 20 ms) can reach their targets."""
GRIPPER_SPEED_M_PER_S = 0.1
"""How fast the width between the fingers changes."""
FORCE_WINDOW_S = 0.03
"""The force is the mean over this time, because a real arm's estimate is smoothed too.

Fingers that hit an object give a peak above the force limit for a few milliseconds. Without the
mean, a grasp would count as blocked whenever the arm happened to be read at that moment.
"""


@dataclass(frozen=True)
class TargetRamp:
    """Moves some actuators' targets along a straight line, starting and ending at zero speed."""

    start: Vector
    end: Vector
    start_time: float
    """In simulated seconds."""
    seconds_at_peak_speed: float
    """How long the move would take if it ran at its peak speed all the way."""

    @property
    def duration(self) -> float:
        """The ramp's time in seconds. Its smoothstep curve peaks at 1.5 times its mean speed."""
        return max(1.5 * self.seconds_at_peak_speed, 1e-6)

    def targets_at(self, time: float) -> Vector:
        """Return the targets at a simulated time, in seconds."""
        phase = min(1, (time - self.start_time) / self.duration)
        return self.start + (self.end - self.start) * phase**2 * (3 - 2 * phase)


class ArmServos:
    """Drives and measures one arm. Call its methods only while you hold the world's lock."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, name: str, spec: ArmSpec):
        self._data = data
        self._hand = data.body(f"{name}/hand")
        self._is_arm_body = model.body_rootid == model.body(f"{name}/hand").rootid
        self._base_position = np.array(spec.base)
        self._world_to_base = Rotation.from_euler("z", -spec.yaw_degrees, degrees=True).as_matrix()

        is_arm_joint = self._is_arm_body[model.jnt_bodyid]
        hinges = np.flatnonzero(is_arm_joint & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE))
        slides = np.flatnonzero(is_arm_joint & (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE))
        self._joint_qpos = model.jnt_qposadr[hinges]
        self._finger_qpos = model.jnt_qposadr[slides]
        drives_hinge = np.isin(model.actuator_trnid[:, 0], hinges)
        self._joint_actuators = tuple(np.flatnonzero(drives_hinge).tolist())
        self._gripper_actuator = model.actuator(f"{name}/gripper").id
        self._ramps: dict[tuple[int, ...], TargetRamp] = {}
        """The ramps in progress, each under the ids of the actuators that it drives."""
        self._world_forces = deque([np.zeros(3)], round(FORCE_WINDOW_S / model.opt.timestep))

        opening = model.jnt_range[slides, 1].sum()
        self.restore(ArmPosture(joints=INITIAL_JOINTS_RAD[spec.model], width=opening, grip=opening))

    def joints(self) -> Vector:
        """Return the measured joint angles, in radians."""
        return np.asarray(self._data.qpos[self._joint_qpos])

    def width(self) -> float:
        """Return the measured distance between the fingers, in metres."""
        return max(0.0, float(self._data.qpos[self._finger_qpos].sum()))

    def force(self) -> Vector:
        """Return the sum of all contact forces on the arm, in newtons, in the base frame."""
        return np.asarray(self._world_to_base @ np.mean(self._world_forces, axis=0))

    def measure_force(self) -> None:
        """Store the contact forces of the last step of the physics."""
        forces = self._data.cfrc_ext[self._is_arm_body, 3:]  # [:3] is the torque
        self._world_forces.append(forces.sum(axis=0))

    def flange(self) -> Frames:
        """Return the flange's pose in the base frame, as a 4 x 4 matrix in metres."""
        pose = np.eye(4)
        pose[:3, :3] = self._world_to_base @ self._hand.xmat.reshape(3, 3)
        pose[:3, 3] = self._world_to_base @ (self._hand.xpos - self._base_position)
        return pose

    def move(self, joints: Vector, seconds: float) -> None:
        """Start a move to these joint angles.

        Its peak speed is the speed of a constant-speed move that takes `seconds`. So the move
        itself takes 1.5 times as long.
        """
        self._start_ramp(self._joint_actuators, joints, seconds)

    def grip(self, width: float) -> None:
        """Start moving the fingers to a width, in metres."""
        seconds = abs(width - self._commanded_width()) / GRIPPER_SPEED_M_PER_S
        self._start_ramp((self._gripper_actuator,), np.array([width / 2]), seconds)

    def hold(self) -> None:
        """Stop the joints where they are. The fingers go on moving."""
        self._ramps.pop(self._joint_actuators, None)
        self._data.ctrl[list(self._joint_actuators)] = self.joints()

    def is_moving(self) -> bool:
        """Return whether a move of the joints or the fingers is in progress."""
        return bool(self._ramps)

    def update_targets(self) -> None:
        """Set the actuators' targets for the next step of the physics."""
        time = self._data.time
        for actuators, ramp in list(self._ramps.items()):
            self._data.ctrl[list(actuators)] = ramp.targets_at(time)
            if time > ramp.start_time + ramp.duration + SETTLE_S:
                del self._ramps[actuators]

    def posture(self) -> ArmPosture:
        """Return what must be saved in order to `restore` the arm later."""
        return ArmPosture(
            joints=tuple(self.joints()), width=self.width(), grip=self._commanded_width()
        )

    def restore(self, posture: ArmPosture) -> None:
        """Put the arm in a posture at once, and hold it there."""
        self._data.qpos[self._joint_qpos] = posture.joints
        self._data.qpos[self._finger_qpos] = posture.width / 2
        self._data.ctrl[self._gripper_actuator] = posture.grip / 2
        self.hold()

    def _commanded_width(self) -> float:
        # The actuator drives one finger, and the other finger mirrors it.
        return float(2 * self._data.ctrl[self._gripper_actuator])

    def _start_ramp(self, actuators: tuple[int, ...], end: Vector, seconds: float) -> None:
        start = self._data.ctrl[list(actuators)]
        self._ramps[actuators] = TargetRamp(start, end, self._data.time, seconds)
