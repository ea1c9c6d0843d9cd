"""An arm in MuJoCo: mink solves for the joints, and position servos drive them."""

import math

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Setpoint, Vector
from showharness.sim.tabletop.scene import load_arm
from showharness.sim.tabletop.spec import ArmSpec
from showharness.sim.tabletop.world import World
from showharness.types import ArmState

IK_ITERATIONS = 40
IK_TOLERANCE = (1e-4, 1e-3)  # metres, radians
MAX_JOINT_CHANGE = 1.0
"""Radians. More than this in one step means that the solver has left for another posture."""


class Kinematics:
    """Inverse kinematics on a model of the arm alone, for targets in the rig's frame."""

    def __init__(self, model: mujoco.MjModel, spec: ArmSpec) -> None:
        self.hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
        self._address = model.jnt_qposadr[self.hinges]
        self.rest: Vector = model.key("home").qpos[self._address]
        self._base = np.array(spec.base)
        self._unturn = Rotation.from_euler("z", -spec.yaw_degrees, degrees=True)
        self._configuration = mink.Configuration(model, model.key("home").qpos)
        self._tool = mink.FrameTask("tool", "site", position_cost=1, orientation_cost=0.3)
        posture = mink.PostureTask(model, cost=1e-3)
        posture.set_target_from_configuration(self._configuration)
        self._tasks = [self._tool, posture]
        self._limits = [mink.ConfigurationLimit(model)]

    def solve(self, target: Setpoint, start: Vector) -> Vector | None:
        """Joint angles within their limits that reach the target, or None."""
        rotation = mink.SO3((self._unturn * target.rotation).as_quat(scalar_first=True))
        position = self._unturn.apply(target.position - self._base)
        self._tool.set_target(mink.SE3.from_rotation_and_translation(rotation, position))
        q = self._configuration.q
        q[self._address] = np.clip(start, *self._configuration.model.jnt_range[self.hinges].T)
        self._configuration.update(q)
        for _ in range(IK_ITERATIONS):
            error = self._tool.compute_error(self._configuration).reshape(2, 3)
            if (np.linalg.norm(error, axis=1) < IK_TOLERANCE).all():
                return np.asarray(self._configuration.q[self._address])
            velocity = mink.solve_ik(
                self._configuration, self._tasks, 1.0, "daqp", damping=1e-4, limits=self._limits
            )
            self._configuration.integrate_inplace(velocity, 1.0)
        return None


class SimArm:
    def __init__(self, world: World, name: str, spec: ArmSpec) -> None:
        self.name, self.spec, self._world = name, spec, world
        alone, model = load_arm(spec).compile(), world.model
        self._kinematics = Kinematics(alone, spec)
        joints = [j for j in range(model.njnt) if model.joint(j).name.startswith(f"{name}/")]
        hinges = [j for j in joints if model.jnt_type[j] == mujoco.mjtJoint.mjJNT_HINGE]
        slides = [j for j in joints if model.jnt_type[j] == mujoco.mjtJoint.mjJNT_SLIDE]
        servos = {
            model.actuator_trnid[a, 0]: a
            for a in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        }
        if len(slides) != 2 or len(joints) != alone.njnt or not servos.keys() >= set(hinges):
            raise ShowHarnessError(
                f"The arm model {spec.model} needs named joints: hinges with a position actuator "
                "each, and two slides for the fingers. See docs/simulation.md."
            )
        self._joints, self._fingers = model.jnt_qposadr[hinges], model.jnt_qposadr[slides]
        self._finger_travel = model.jnt_range[slides, 1]
        self.opening = float(self._finger_travel.sum())
        self._servos = [servos[j] for j in hinges]
        self._gripper = model.actuator(f"{name}/gripper").id
        self._shut, self._open = model.actuator_ctrlrange[self._gripper]
        self.finger_bodies = {model.body(model.jnt_bodyid[j]).name for j in slides}
        self.upright = Rotation.from_euler("xz", (math.pi, math.radians(spec.yaw_degrees)))
        """Fingers straight down, closing across the direction that the base faces."""
        self._solved: tuple[object, Vector | None] | None = None

    def place(self, position: Vector) -> None:
        """Put the open, upright gripper somewhere at once, to begin an episode."""
        joints = self._kinematics.solve(
            Setpoint(position, self.upright, closed=False), self._kinematics.rest
        )
        if joints is None:
            raise ShowHarnessError(
                f"Arm {self.name!r} cannot point down at {position.round(2).tolist()}. "
                "Move its home or its base in the rig file."
            )
        data, goal = self._world.data, self._world.goal
        data.qpos[self._joints], data.qpos[self._fingers] = joints, self._finger_travel
        goal[self._servos], goal[self._gripper] = joints, self._open
        data.ctrl[:] = goal

    def can_point_down_at(self, position: Vector) -> bool:
        box, target = self.spec.workspace, Setpoint(position, self.upright, closed=False)
        inside = (box.low <= position).all() and (position <= box.high).all()
        return bool(inside) and self._kinematics.solve(target, self._kinematics.rest) is not None

    def state(self) -> ArmState:
        data = self._world.data
        tool = data.site(f"{self.name}/tool")
        quat = Rotation.from_matrix(tool.xmat.reshape(3, 3)).as_quat()
        return ArmState(
            pose=(*tool.xpos.tolist(), *quat.tolist()),
            joints=tuple(data.qpos[self._joints].tolist()),
            gripper_width=max(0.0, float(data.qpos[self._fingers].sum())),
            gripper_closed=bool(self._world.goal[self._gripper] == self._shut),
        )

    def solve(self, target: Setpoint) -> Vector | None:
        """The joint angles for a target, or None if the joints cannot reach it from here."""
        now = self._world.goal[self._servos]
        key = target.pose, now.tobytes()
        if self._solved and self._solved[0] == key:
            return self._solved[1]  # a move is solved once to check it, and again to make it
        joints = self._kinematics.solve(target, now)
        if joints is not None and np.abs(joints - now).max() > MAX_JOINT_CHANGE:
            joints = None
        self._solved = key, joints
        return joints

    def aim(self, target: Setpoint) -> None:
        """Set where the world's next `advance` takes the servos."""
        if (joints := self.solve(target)) is not None:
            self._world.goal[self._servos] = joints
        self._world.goal[self._gripper] = self._shut if target.closed else self._open

    def hold(self) -> None:
        data = self._world.data
        data.ctrl[self._servos] = self._world.goal[self._servos] = data.qpos[self._joints]
