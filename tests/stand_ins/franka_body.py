"""Simulates a Franka FR3's impedance controllers and force sensing in MuJoCo.

The server in franka.py connects it to a client. Gravity is compensated, as on the real robot. The
damping, friction, sensor bias, filter and delay are estimates, as Franka publishes none of them.
"""

from collections import deque

import mujoco
import numpy as np
from franky_sim.franka_robot_state import FrankaRobotState
from scipy.spatial.transform import Rotation

from stand_ins.physics import StandInPhysics

TICK_S = 0.001
"""The period of the robot's control loop."""
JOINT_STIFFNESS = (3000, 3000, 3000, 2500, 2500, 2000, 2000)
"""The default in Nm/rad, as in libfranka's examples."""
CARTESIAN_STIFFNESS = (3000, 3000, 3000, 300, 300, 300)
"""The default in N/m for translation, and in Nm/rad for rotation."""
ELBOW_STIFFNESS = 200
"""In Nm/rad, for the motion of the elbow that Cartesian impedance leaves free."""
DAMPING_RATIO = 0.7
FRICTION_NM = 0.25
BRAKING_RAD_PER_S2 = 10
"""The deceleration of the fastest joint when commands stop arriving."""
MAX_TORQUE_NM = np.array([87, 87, 87, 87, 12, 12, 12])

FORCE_BIAS_N = np.array([1.0, -0.5, 1.5])
FORCE_NOISE_N = 1.0
"""The standard deviation of the sensed force, before the filter."""
FILTER_S = 0.01
"""The time constant of the low-pass filter on the sensed torques and force."""
DELAY_TICKS = 3
"""The length of the queue that delays the sensed torques and force."""
NOISE_SAMPLES = 4096
"""The number of noise samples, which are drawn once and reused to keep each tick short."""

HAND_IN_FLANGE = np.eye(4)
"""The pose of the Franka Hand's tool point in the flange's frame."""
HAND_IN_FLANGE[:3, :3] = Rotation.from_euler("z", -45, degrees=True).as_matrix()
HAND_IN_FLANGE[2, 3] = 0.1034
ZERO_TORQUES = (0.0,) * 7


class FrankaBody:
    """The robot object that franky-sim's server drives, which fixes most of the method names.

    The state has libfranka's names: `q` and `dq` are the joints' angles and speeds, and the suffix
    `_d` marks a desired value.
    """

    has_gripper = True

    def __init__(self, board, task, estimates):
        self.physics = StandInPhysics("sim-franka", task, board, FRICTION_NM, estimates.mass)
        self.model = model = self.physics.model
        self.data = data = self.physics.data
        self.board = self.physics.board
        self.estimates = estimates
        model.opt.timestep = TICK_S
        # Switch off the model's position servos, because `step` applies the torques itself.
        model.actuator_gainprm[:7] = model.actuator_biasprm[:7] = 0
        base = data.body("arm/link0")
        self.world_to_base = base.xmat.reshape(3, 3).T.copy()
        self.base_position = base.xpos.copy()
        self.q, self.dq = data.qpos[:7], data.qvel[:7]  # views, which follow the simulation
        self.q_d, self.dq_d, self.ddq_d = self.q.copy(), np.zeros(7), np.zeros(7)
        self.joint_stiffness = JOINT_STIFFNESS
        self.cartesian_stiffness = CARTESIAN_STIFFNESS
        self.is_cartesian = False
        self.torques = None
        """The client's torques, or `None` if the robot's own impedance controller is in use."""
        self.thresholds = np.full(7, np.inf), np.full(3, np.inf)
        """The joint torques and the force at the tool above which a reflex starts."""
        self.finger_goal = 0.04
        """Half the commanded width of the gripper, in metres."""
        self.gripper_speed = 0.1
        self.sensed = np.zeros(10)
        """The seven external joint torques, and then the force that the robot applies."""
        self.sensed_queue = deque([self.sensed] * DELAY_TICKS, DELAY_TICKS)
        rng = np.random.default_rng(0)
        self.noise = rng.normal(FORCE_BIAS_N, FORCE_NOISE_N, (NOISE_SAMPLES, 3))
        self.jacobian = np.zeros((6, model.nv))
        self.hand_in_flange = tuple(HAND_IN_FLANGE.T.flat)  # libfranka's poses are column-major
        self._update_gains()

    @property
    def hand_width(self):
        return float(self.data.qpos[7] + self.data.qpos[8])

    @property
    def state(self):
        """The state that is sent to the client at each tick."""
        tool = self.physics.tool.id
        pose = np.eye(4)
        pose[:3, :3] = self.world_to_base @ self.data.site_xmat[tool].reshape(3, 3)
        pose[:3, 3] = self.world_to_base @ (self.data.site_xpos[tool] - self.base_position)
        flat_pose = tuple(pose.T.flat)
        sensed = self.sensed_queue[0].tolist()
        force = (0.0,) * 3 if self.board["singular"] else sensed[7:]
        return FrankaRobotState(
            q=self.q.tolist(),
            dq=self.dq.tolist(),
            q_d=self.q_d.tolist(),
            dq_d=self.dq_d.tolist(),
            ddq_d=self.ddq_d.tolist(),
            tau_J_d=ZERO_TORQUES if self.torques is None else self.torques.tolist(),
            O_T_EE=flat_pose,
            O_T_EE_d=flat_pose,
            O_T_EE_c=flat_pose,
            F_T_EE=self.hand_in_flange,
            F_T_NE=self.hand_in_flange,
            tau_ext_hat_filtered=sensed[:7],
            O_F_ext_hat_K=(*force, 0.0, 0.0, 0.0),
            control_command_success_rate=1.0,
        )

    inner_state = state

    def _set_server(self, server):
        pass

    def set_load(self, *_):
        pass

    def set_hand_goal(self, width, speed, force):
        """Start to move the fingers from where they are toward this width."""
        self.finger_goal = width / 2
        self.gripper_speed = speed
        self.data.ctrl[7] = self.data.qpos[7]
        self.model.actuator_forcerange[7] = -2 * force, 2 * force  # it drives both fingers

    def joint_position_control(self, joints, has_new_command=False):
        """Set the desired joint angles for this tick.

        With no new command, the desired motion brakes as hard as it may, and the arm keeps pushing
        toward the place where that motion ends.
        """
        self.torques = None
        speed = (joints - self.q_d) / TICK_S
        if not has_new_command:
            fastest = max(np.abs(self.dq_d).max(), 1e-9)
            speed = self.dq_d * max(0, 1 - BRAKING_RAD_PER_S2 * TICK_S / fastest)
        self.ddq_d = 0.9 * self.ddq_d + 0.1 * (speed - self.dq_d) / TICK_S
        self.q_d = self.q_d + speed * TICK_S
        self.dq_d = speed
        if not speed.any():
            self.ddq_d = np.zeros(7)

    def torque_control(self, torques, has_new_command):
        """Apply the client's torques in place of the robot's own controller."""
        self.torques = torques
        self.q_d = self.q.copy()

    def step(self):
        """Simulate one tick, and return whether the force or a torque is past its threshold."""
        data = self.data
        if self.board["ticks"] % 20 == 0:  # the gains change slowly, and take long to compute
            self._update_gains()
        torques = self.torques
        if torques is None:
            torques = self.gains @ np.concatenate([self.q_d - self.q, self.dq_d - self.dq])
            torques += self.inertia @ self.ddq_d
        data.qfrc_applied[:7] = np.minimum(np.maximum(torques, -MAX_TORQUE_NM), MAX_TORQUE_NM)
        if not self.board["jammed"]:
            max_change = self.gripper_speed / 2 * TICK_S
            data.ctrl[7] += min(max(self.finger_goal - data.ctrl[7], -max_change), max_change)
        has_new_layout = self.physics.step()
        if has_new_layout:  # hold the arm and the fingers where the layout put them
            self.q_d = self.q.copy()
            data.ctrl[7] = self.finger_goal = data.qpos[7]
            self.gripper_speed = 0.1
        self.board["target"] = self.q_d
        self.board["closed"] = self.finger_goal < 0.001
        return self._sense_contact()

    def _sense_contact(self):
        """Update the sensed torques and force, and return whether one is past its threshold."""
        noise = self.noise[self.board["ticks"] % NOISE_SAMPLES]
        applied_force = noise - self.world_to_base @ self.physics.force
        reading = np.concatenate([-self.data.qfrc_constraint[:7], applied_force])
        change = (self.estimates.torque * reading - self.sensed) * (TICK_S / FILTER_S)
        self.sensed = self.sensed + change  # a new array, because the queue holds the old one
        self.sensed_queue.append(self.sensed)
        return bool((np.abs(self.sensed_queue[0]) > np.concatenate(self.thresholds)).any())

    def _update_gains(self):
        """Compute the stiffness in joint space, and a damping that gives every mode one ratio."""
        model, data = self.model, self.data
        rows = np.eye(model.nv)[:7]
        for row in rows:
            mujoco.mj_mulM(model, data, row, row.copy())
        self.inertia = rows[:, :7]
        stiffness = np.diag(self.cartesian_stiffness if self.is_cartesian else self.joint_stiffness)
        if self.is_cartesian:
            mujoco.mj_jacSite(
                model, data, self.jacobian[:3], self.jacobian[3:], self.physics.tool.id
            )
            jacobian = self.jacobian[:, :7]
            null_space = np.eye(7) - np.linalg.pinv(jacobian) @ jacobian
            stiffness = jacobian.T @ stiffness @ jacobian + ELBOW_STIFFNESS * null_space
        stiffness = stiffness * self.estimates.stiffness
        root = np.linalg.cholesky(self.inertia)
        inverse = np.linalg.inv(root)
        squared_frequencies, modes = np.linalg.eigh(inverse @ stiffness @ inverse.T)
        frequencies = np.sqrt(squared_frequencies)
        damping = 2 * DAMPING_RATIO * (root @ modes * frequencies) @ (root @ modes).T
        self.gains = np.hstack([stiffness, damping])
