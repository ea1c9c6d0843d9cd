"""An arm in MuJoCo. Inverse kinematics finds the joint angles, and position servos follow them."""

import math

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Setpoint, Vector
from showharness.sim.tabletop.kinematics import InverseKinematics
from showharness.sim.tabletop.scene import load_arm
from showharness.sim.tabletop.spec import ArmSpec
from showharness.sim.tabletop.world import World
from showharness.types import ArmState

MAX_JOINT_CHANGE_RAD = 1.0
"""A larger change of a joint in one step means that the solver jumped to another solution."""


class SimArm:
    """One arm in a `World`. Its parts are named `NAME/...` in the MuJoCo model."""

    def __init__(self, world: World, name: str, spec: ArmSpec) -> None:
        self.name = name
        self.spec = spec
        self._world = world
        model = world.model
        arm_model = load_arm(spec).compile()
        self._ik = InverseKinematics(arm_model, spec)

        joints = [j for j in range(model.njnt) if model.joint(j).name.startswith(f"{name}/")]
        hinges = [j for j in joints if model.jnt_type[j] == mujoco.mjtJoint.mjJNT_HINGE]
        slides = [j for j in joints if model.jnt_type[j] == mujoco.mjtJoint.mjJNT_SLIDE]
        joint_actuators = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        actuator_of_joint = {model.actuator_trnid[a, 0]: a for a in joint_actuators}
        all_joints_named = len(joints) == arm_model.njnt
        all_hinges_driven = all(j in actuator_of_joint for j in hinges)
        if len(slides) != 2 or not all_joints_named or not all_hinges_driven:
            raise ShowHarnessError(
                f"The joints of the arm model {spec.model} cannot be used. Give every joint a "
                "name, and every hinge joint a position actuator. The fingers must be exactly two "
                "slide joints, each closed at 0."
            )

        self._joint_qpos = model.jnt_qposadr[hinges]
        self._finger_qpos = model.jnt_qposadr[slides]
        self._joint_actuators = [actuator_of_joint[j] for j in hinges]
        self._gripper_actuator = model.actuator(f"{name}/gripper").id
        self._closed_ctrl, self._open_ctrl = model.actuator_ctrlrange[self._gripper_actuator]
        self._finger_travel = model.jnt_range[slides, 1]
        self.opening = float(self._finger_travel.sum())
        """The distance between the open fingers, in metres."""
        self.finger_bodies = {model.body(model.jnt_bodyid[j]).name for j in slides}
        self.upright = Rotation.from_euler("xz", (math.pi, math.radians(spec.yaw_degrees)))
        """The tool's default orientation, in the world frame.

        The tool points straight down, and the fingers close at right angles to the direction that
        the base faces.
        """
        self._last_ik_query: object = None
        self._last_ik_solution: Vector | None = None

    def place(self, position: Vector) -> None:
        """Put the open, upright gripper at a position at once, to begin an episode."""
        target = Setpoint(position, self.upright, closed=False)
        joints = self._ik.solve(target, self._ik.home_joints)
        if joints is None:
            raise ShowHarnessError(
                f"Arm {self.name!r} cannot point down at {position.round(2).tolist()}. "
                "Move its home or its base in the rig file."
            )
        data, goal = self._world.data, self._world.goal
        data.qpos[self._joint_qpos] = joints
        data.qpos[self._finger_qpos] = self._finger_travel
        goal[self._joint_actuators] = joints
        goal[self._gripper_actuator] = self._open_ctrl
        data.ctrl[:] = goal

    def can_point_down_at(self, position: Vector) -> bool:
        """Return whether a position is in the workspace, and the upright tool can reach it."""
        workspace = self.spec.workspace
        if not ((workspace.low <= position).all() and (position <= workspace.high).all()):
            return False
        target = Setpoint(position, self.upright, closed=False)
        return self._ik.solve(target, self._ik.home_joints) is not None

    def state(self) -> ArmState:
        """Return the measured state, with the tool's pose in the world frame."""
        data = self._world.data
        tool = data.site(f"{self.name}/tool")
        quat = Rotation.from_matrix(tool.xmat.reshape(3, 3)).as_quat()
        return ArmState(
            pose=(*tool.xpos.tolist(), *quat.tolist()),
            joints=tuple(data.qpos[self._joint_qpos].tolist()),
            gripper_width=max(0.0, float(data.qpos[self._finger_qpos].sum())),
            gripper_closed=bool(self._world.goal[self._gripper_actuator] == self._closed_ctrl),
        )

    def solve(self, target: Setpoint) -> Vector | None:
        """Return the joint angles for a target, or None if one move cannot reach the target."""
        start = self._world.goal[self._joint_actuators]
        # Each move is solved twice, to check it and then to make it, so keep the last solution.
        query = target.pose, start.tobytes()
        if query == self._last_ik_query:
            return self._last_ik_solution
        joints = self._ik.solve(target, start)
        if joints is not None and np.abs(joints - start).max() > MAX_JOINT_CHANGE_RAD:
            joints = None
        self._last_ik_query, self._last_ik_solution = query, joints
        return joints

    def set_target(self, target: Setpoint) -> None:
        """Set the target for the next `World.advance`.

        If the target is out of reach, the arm stays where it is and only the gripper moves.
        """
        joints = self.solve(target)
        if joints is not None:
            self._world.goal[self._joint_actuators] = joints
        gripper_ctrl = self._closed_ctrl if target.closed else self._open_ctrl
        self._world.goal[self._gripper_actuator] = gripper_ctrl

    def hold(self) -> None:
        """Stop pushing: make the measured joint angles the servos' targets."""
        joints = self._world.data.qpos[self._joint_qpos]
        self._world.data.ctrl[self._joint_actuators] = joints
        self._world.goal[self._joint_actuators] = joints
