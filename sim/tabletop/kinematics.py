"""Inverse kinematics for a simulated arm, solved with mink."""

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint, Vector
from showharness.sim.tabletop.spec import ArmSpec

MAX_ITERATIONS = 40
POSE_TOLERANCE = (1e-4, 1e-3)
"""The largest error of a solution: position in metres, and orientation in radians."""


class InverseKinematics:
    """Finds the joint angles for a tool pose in the world frame.

    Args:
        model: A model of the arm alone, with its base at the origin.
        spec: Says where the base stands in the world frame.
    """

    def __init__(self, model: mujoco.MjModel, spec: ArmSpec) -> None:
        self._hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
        self._qpos_indices = model.jnt_qposadr[self._hinges]
        self.home_joints: Vector = model.key("home").qpos[self._qpos_indices]
        """The joint angles of the model's `home` keyframe, in radians."""
        self._base_position = np.array(spec.base)
        self._world_to_base = Rotation.from_euler("z", -spec.yaw_degrees, degrees=True)
        self._configuration = mink.Configuration(model, model.key("home").qpos)
        self._tool_task = mink.FrameTask("tool", "site", position_cost=1, orientation_cost=0.3)
        # A weak pull toward home picks one posture when many postures reach the target.
        posture_task = mink.PostureTask(model, cost=1e-3)
        posture_task.set_target_from_configuration(self._configuration)
        self._tasks = [self._tool_task, posture_task]
        self._limits = [mink.ConfigurationLimit(model)]

    def solve(self, target: Setpoint, start: Vector) -> Vector | None:
        """Return joint angles within the limits that reach `target`, or None if none are found.

        The search begins at the joint angles `start`. All angles are in radians.
        """
        rotation = mink.SO3((self._world_to_base * target.rotation).as_quat(scalar_first=True))
        position = self._world_to_base.apply(target.position - self._base_position)
        self._tool_task.set_target(mink.SE3.from_rotation_and_translation(rotation, position))

        lower, upper = self._configuration.model.jnt_range[self._hinges].T
        qpos = self._configuration.q
        qpos[self._qpos_indices] = np.clip(start, lower, upper)
        self._configuration.update(qpos)

        for _ in range(MAX_ITERATIONS):
            # One row for the error of position, and one for the error of orientation.
            error = self._tool_task.compute_error(self._configuration).reshape(2, 3)
            if (np.linalg.norm(error, axis=1) < POSE_TOLERANCE).all():
                return np.asarray(self._configuration.q[self._qpos_indices])
            # "daqp" is the solver of the quadratic program. With a time step of 1.0, the velocity
            # equals the change of the joint angles in this iteration.
            velocity = mink.solve_ik(
                self._configuration, self._tasks, 1.0, "daqp", damping=1e-4, limits=self._limits
            )
            self._configuration.integrate_inplace(velocity, 1.0)
        return None
