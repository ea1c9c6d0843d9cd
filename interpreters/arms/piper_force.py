"""Estimates the force on a Piper's tool from the currents of its first three motors.

The torque per reported ampere differs by a factor of four between firmware versions. It is
therefore calibrated from the currents that carry the arm's own weight.

Joint angles are in radians, currents in amperes, and forces in newtons along the base's axes.
"""

import math
import time
from statistics import median

import numpy as np

from showharness.config import Point
from showharness.interpreters.arms import Force, Vector
from showharness.interpreters.arms.chain import Chain

WEIGHTS_N = 9.81 * np.array([0, 0, 1.0, 0.4, 0.4, 0.7])
"""The weight of the arm and its gripper, modelled as one point weight at each joint."""
MIN_NM_PER_AMPERE, MAX_NM_PER_AMPERE = 0.1, 50
"""The range of plausible torque constants."""
MAX_RELATIVE_FIT_ERROR = 0.3
"""A sample counts only if the currents of joints 2 and 3 fit gravity's torques this closely."""
END_STOP_RAD = math.radians(2)
"""If joint 2 or 3 is this near to zero, its end stop may carry the load in place of its motor."""
FOLDED_RAD = math.radians(10)
"""With joints 2 and 3 this near to zero, the arm is folded and may lie on itself."""
MAX_SAMPLES = 15
"""The torque constant is the median of this many samples, because a few may be taken in contact."""
MIN_SAMPLE_DISTANCE_RAD = 0.003
"""Each sample's posture must differ from that of the previous sample by this much."""
RELIABLE_SAMPLES = 7
"""From this many samples on, the estimate is good enough to reject samples taken in contact."""
MAX_FREE_FORCE_N = 5
"""An arm with a larger estimated force than this is in contact."""
SMOOTHING_S = 0.02
"""The time constant of the low-pass filter on the force, while the arm is still."""
SMOOTHING_IN_MOTION_S = 0.08
"""The time constant during a move, when unevenly timed waypoints make the currents noisy.

Rigid contact gives a far stronger signal than that noise.
"""
DAMPING_M = 0.02
"""The damping of the least-squares solution, which keeps the force finite near a singularity."""


class ForceEstimator:
    """Converts motor currents into the external force on the tool.

    Args:
        chain: The arm's kinematics.
        tool_offset: The tool point, in metres, in the chain's last frame.
        shoulder_torque_ratio: The torque per ampere of joint 2, relative to joints 1 and 3.
    """

    def __init__(self, chain: Chain, tool_offset: Point, shoulder_torque_ratio: float) -> None:
        self._chain = chain
        self._tool_point = np.array([*tool_offset, 1])
        self._torque_ratios = np.array([1, shoulder_torque_ratio, 1])
        self._samples: list[float] = []
        """Estimates of the torque constant, in Nm per ampere."""
        self._last_sampled_joints: Vector | None = None
        self._filtered_force = np.zeros(3)
        self._filtered_at = -math.inf

    def calibrate(self, joints: Vector, currents: Vector) -> None:
        """Take a sample of the torque constant, if this posture gives a good one.

        The arm must be at rest, with its motors on.
        """
        # Joint 2 unfolds toward positive angles, and joint 3 toward negative ones.
        if len(self._samples) == MAX_SAMPLES or min(joints[1], -joints[2]) < FOLDED_RAD:
            return
        previous = self._last_sampled_joints
        if previous is not None and math.dist(joints, previous) < MIN_SAMPLE_DISTANCE_RAD:
            return
        is_reliable = len(self._samples) >= RELIABLE_SAMPLES
        if is_reliable and np.linalg.norm(self._raw_force(joints, currents)) > MAX_FREE_FORCE_N:
            return
        # A least-squares fit over joints 2 and 3. Joint 1 is vertical, so it carries no weight.
        gravity_torques, _ = self._gravity_and_jacobian(joints)
        torques = gravity_torques[1:]
        amperes = (self._torque_ratios * currents[:3])[1:]
        nm_per_ampere = float(torques @ amperes / max(amperes @ amperes, 1e-9))
        fit_error = math.dist(nm_per_ampere * amperes, torques)
        fits = fit_error < MAX_RELATIVE_FIT_ERROR * np.linalg.norm(torques)
        if fits and MIN_NM_PER_AMPERE < abs(nm_per_ampere) < MAX_NM_PER_AMPERE:
            self._samples.append(nm_per_ampere)
            self._last_sampled_joints = joints

    def estimate(self, joints: Vector, currents: Vector, moving: bool) -> Force | None:
        """Return the filtered force on the tool.

        Each call also updates the filter. The result is None before the first good sample, and
        while the arm is folded or on an end stop.
        """
        less_unfolded, more_unfolded = sorted((joints[1], -joints[2]))
        if not self._samples or less_unfolded < END_STOP_RAD or more_unfolded < FOLDED_RAD:
            return None
        now = time.monotonic()
        time_constant_s = SMOOTHING_IN_MOTION_S if moving else SMOOTHING_S
        decay = math.exp((self._filtered_at - now) / time_constant_s)
        raw_force = self._raw_force(joints, currents)
        self._filtered_force = decay * self._filtered_force + (1 - decay) * raw_force
        self._filtered_at = now
        return Force(self._filtered_force, measured=False)

    def _raw_force(self, joints: Vector, currents: Vector) -> Vector:
        """Solve `jacobian.T @ force = external_torques` by damped least squares."""
        gravity_torques, jacobian = self._gravity_and_jacobian(joints)
        motor_torques = median(self._samples) * self._torque_ratios * currents[:3]
        external_torques = gravity_torques - motor_torques
        damped = jacobian @ jacobian.T + DAMPING_M**2 * np.eye(3)
        return np.linalg.solve(damped, jacobian @ external_torques).astype(float)

    def _gravity_and_jacobian(self, joints: Vector) -> tuple[Vector, Vector]:
        """Return the torques in Nm that hold the arm up, and the tool point's 3x3 Jacobian.

        Both are for the first three joints only.
        """
        frames = self._chain.frames(joints)
        origins, axes = frames[:, :3, 3], frames[:3, :3, 2]
        # For each of the three joints: the sum of each weight times its lever arm.
        moments = WEIGHTS_N @ origins - WEIGHTS_N.sum() * origins[:3]
        tool_levers = (frames[-1] @ self._tool_point)[:3] - origins[:3]
        return np.cross(axes, moments)[:, 2], np.cross(axes, tool_levers).T
