"""An FR3's controllers and sensors in MuJoCo, for franky-sim's server to speak for.

Gravity is compensated, as the robot does. Its damping, friction, bias, filter and delay are
estimates, as Franka publishes none of them.
"""

from collections import deque

import mujoco
import numpy as np
from franky_sim.franka_robot_state import FrankaRobotState
from scipy.spatial.transform import Rotation

from stand_ins.physics import Physics

TICK_S = 0.001
JOINT_STIFFNESS = (3000, 3000, 3000, 2500, 2500, 2000, 2000)
"""Nm/rad, as in libfranka's examples."""
CARTESIAN_STIFFNESS, ELBOW_STIFFNESS = (3000, 3000, 3000, 300, 300, 300), 200
DAMPING_RATIO, FRICTION_NM, BRAKING = 0.7, 0.25, 10
MOST_TORQUE = np.array([87, 87, 87, 87, 12, 12, 12])
BIAS_N, NOISE_N, FILTER_S, DELAY_TICKS = np.array([1.0, -0.5, 1.5]), 1.0, 0.01, 3
HAND = np.eye(4)
HAND[:3, :3], HAND[2, 3] = Rotation.from_euler("z", -45, degrees=True).as_matrix(), 0.1034
REST = (0.0,) * 7


class FrankaBody:
    has_gripper = True

    def __init__(self, board, task, estimates):
        self.physics = Physics("sim-franka", task, board, FRICTION_NM, estimates.mass)
        self.model, self.data = model, data = self.physics.model, self.physics.data
        self.board, self.estimates = self.physics.board, estimates
        model.opt.timestep = TICK_S
        model.actuator_gainprm[:7] = model.actuator_biasprm[:7] = 0
        base = data.body("arm/link0")
        self.unturn, self.base = base.xmat.reshape(3, 3).T.copy(), base.xpos.copy()
        self.q, self.dq = data.qpos[:7], data.qvel[:7]
        self.q_d, self.dq_d, self.ddq_d = self.q.copy(), np.zeros(7), np.zeros(7)
        self.stiffness = {False: JOINT_STIFFNESS, True: CARTESIAN_STIFFNESS}
        self.cartesian, self.torques = False, None
        self.thresholds = np.full(7, np.inf), np.full(3, np.inf)
        self.fingers = 0.04, 0.1
        self.felt = np.zeros(10)
        """The joints' external torques, and then the force that the robot applies."""
        self.delayed = deque([self.felt] * DELAY_TICKS, DELAY_TICKS)
        self.noise = np.random.default_rng(0).normal(BIAS_N, NOISE_N, (4096, 3))
        self.jacobian = np.zeros((6, model.nv))
        self.hand_in_flange = tuple(HAND.T.flat)
        self._tune()

    @property
    def hand_width(self):
        return float(self.data.qpos[7] + self.data.qpos[8])

    @property
    def state(self):
        pose, tool = np.eye(4), self.physics.tool.id
        pose[:3, :3] = self.unturn @ self.data.site_xmat[tool].reshape(3, 3)
        pose[:3, 3] = self.unturn @ (self.data.site_xpos[tool] - self.base)
        felt, pose = self.delayed[0].tolist(), tuple(pose.T.flat)
        force = (0.0,) * 3 if self.board["singular"] else felt[7:]
        return FrankaRobotState(
            q=self.q.tolist(),
            dq=self.dq.tolist(),
            q_d=self.q_d.tolist(),
            dq_d=self.dq_d.tolist(),
            ddq_d=self.ddq_d.tolist(),
            tau_J_d=REST if self.torques is None else self.torques.tolist(),
            O_T_EE=pose,
            O_T_EE_d=pose,
            O_T_EE_c=pose,
            F_T_EE=self.hand_in_flange,
            F_T_NE=self.hand_in_flange,
            tau_ext_hat_filtered=felt[:7],
            O_F_ext_hat_K=(*force, 0.0, 0.0, 0.0),
            control_command_success_rate=1.0,
        )

    inner_state = state

    def _set_server(self, server):
        pass

    def set_load(self, *_):
        pass

    def set_hand_goal(self, width, speed, force):
        self.fingers, self.data.ctrl[7] = (width / 2, speed), self.data.qpos[7]
        self.model.actuator_forcerange[7] = -2 * force, 2 * force  # it drives both fingers

    def joint_position_control(self, joints, has_new_command=False):
        """With no command, it brakes as hard as it may, and pushes toward where that ends."""
        self.torques, speed = None, (joints - self.q_d) / TICK_S
        if not has_new_command:
            fastest = max(np.abs(self.dq_d).max(), 1e-9)
            speed = self.dq_d * max(0, 1 - BRAKING * TICK_S / fastest)
        self.ddq_d = 0.9 * self.ddq_d + 0.1 * (speed - self.dq_d) / TICK_S
        self.q_d, self.dq_d = self.q_d + speed * TICK_S, speed
        if not speed.any():
            self.ddq_d = np.zeros(7)

    def torque_control(self, torques, has_new_command):
        self.torques, self.q_d = torques, self.q.copy()

    def step(self):
        """Returns whether the force or a torque is past its threshold."""
        data, torques = self.data, self.torques
        if self.board["ticks"] % 20 == 0:
            self._tune()
        if torques is None:
            torques = self.gains @ np.concatenate([self.q_d - self.q, self.dq_d - self.dq])
            torques += self.inertia @ self.ddq_d
        data.qfrc_applied[:7] = np.minimum(np.maximum(torques, -MOST_TORQUE), MOST_TORQUE)
        if not self.board["jammed"]:
            goal, stride = self.fingers[0], self.fingers[1] / 2 * TICK_S
            data.ctrl[7] += min(max(goal - data.ctrl[7], -stride), stride)
        if self.physics.step():
            self.q_d, data.ctrl[7] = self.q.copy(), data.qpos[7]
            self.fingers = data.qpos[7], 0.1
        self.board["target"], self.board["closed"] = self.q_d, self.fingers[0] < 0.001
        return self._feel()

    def _feel(self):
        applied = self.noise[self.board["ticks"] % 4096] - self.unturn @ self.physics.force
        now = np.concatenate([-self.data.qfrc_constraint[:7], applied])
        self.felt = self.felt + (self.estimates.torque * now - self.felt) * (TICK_S / FILTER_S)
        self.delayed.append(self.felt)
        return bool((np.abs(self.delayed[0]) > np.concatenate(self.thresholds)).any())

    def _tune(self):
        """Stiffness in joint space, and the damping that gives every mode the same ratio."""
        model, data = self.model, self.data
        rows = np.eye(model.nv)[:7]
        for row in rows:
            mujoco.mj_mulM(model, data, row, row.copy())
        self.inertia, stiffness = rows[:, :7], np.diag(self.stiffness[self.cartesian])
        if self.cartesian:
            mujoco.mj_jacSite(
                model, data, self.jacobian[:3], self.jacobian[3:], self.physics.tool.id
            )
            jacobian = self.jacobian[:, :7]
            spare = np.eye(7) - np.linalg.pinv(jacobian) @ jacobian
            stiffness = jacobian.T @ stiffness @ jacobian + ELBOW_STIFFNESS * spare
        stiffness, root = stiffness * self.estimates.stiffness, np.linalg.cholesky(self.inertia)
        inverse = np.linalg.inv(root)
        squares, modes = np.linalg.eigh(inverse @ stiffness @ inverse.T)
        damping = 2 * DAMPING_RATIO * (root @ modes * np.sqrt(squares)) @ (root @ modes).T
        self.gains = np.hstack([stiffness, damping])
