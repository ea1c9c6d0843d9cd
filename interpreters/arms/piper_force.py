"""Estimates the force on a Piper's tool from the currents of its first three motors.

What an ampere means differs fourfold between firmwares, so it is learnt from the arm's own weight.
"""

import math
import time
from statistics import median

import numpy as np

from showharness.interpreters.arms import Force, Vector
from showharness.interpreters.arms.chain import Chain
from showharness.tables import Point

WEIGHTS_N = 9.81 * np.array([0, 0, 1.0, 0.4, 0.4, 0.7])
"""The arm and its gripper, as weights at the joints."""
NM_PER_AMPERE = 0.1, 50
MOST_MISFIT = 0.3
"""The currents of joints 2 and 3 must be in the ratio that gravity gives, within this share."""
ON_STOP_RAD, FOLDED_RAD = math.radians(2), math.radians(10)
"""A joint's stop carries what its motor otherwise would, and a folded arm lies on itself."""
POSTURES, APART_RAD = 15, 0.003
"""The scale is the median over the first postures, as the arm may touch something in a few."""
ENOUGH_POSTURES, FREE_N = 7, 5
"""After this many, a posture with more force than this is known to be in contact."""
SMOOTHING_S, SMOOTHING_IN_MOTION_S = 0.02, 0.08
"""Waypoints that come unevenly shake the currents. Rigid contact is far stronger than that."""
DAMPING_M = 0.02


class ForceEstimator:
    def __init__(self, chain: Chain, tool_offset: Point, shoulder_torque: float) -> None:
        self._chain, self._tool = chain, np.array([*tool_offset, 1])
        self._ratios = np.array([1, shoulder_torque, 1])
        self._scales: list[float] = []
        self._posture: Vector | None = None
        self._last = -math.inf, np.zeros(3)

    def learn(self, joints: Vector, currents: Vector) -> None:
        """From an arm that is at rest, with its motors on."""
        if len(self._scales) == POSTURES or min(joints[1], -joints[2]) < FOLDED_RAD:
            return
        if self._posture is not None and math.dist(joints, self._posture) < APART_RAD:
            return
        settled = len(self._scales) >= ENOUGH_POSTURES
        if settled and np.linalg.norm(self._force(joints, currents)) > FREE_N:
            return
        gravity, drawn = self._model(joints)[0][1:], (self._ratios * currents[:3])[1:]
        scale = float(gravity @ drawn / max(drawn @ drawn, 1e-9))
        fits = math.dist(scale * drawn, gravity) < MOST_MISFIT * np.linalg.norm(gravity)
        if fits and NM_PER_AMPERE[0] < abs(scale) < NM_PER_AMPERE[1]:
            self._scales.append(scale)
            self._posture = joints

    def estimate(self, joints: Vector, currents: Vector, moving: bool) -> Force | None:
        """None until the currents have been seen to fit the arm's weight."""
        least, most = sorted((joints[1], -joints[2]))
        if not self._scales or least < ON_STOP_RAD or most < FOLDED_RAD:
            return None
        (then, old), now = self._last, time.monotonic()
        kept = math.exp((then - now) / (SMOOTHING_IN_MOTION_S if moving else SMOOTHING_S))
        self._last = now, kept * old + (1 - kept) * self._force(joints, currents)
        return Force(self._last[1], measured=False)

    def _force(self, joints: Vector, currents: Vector) -> Vector:
        gravity, jacobian = self._model(joints)
        external = gravity - median(self._scales) * self._ratios * currents[:3]
        damped = jacobian @ jacobian.T + DAMPING_M**2 * np.eye(3)
        return np.linalg.solve(damped, jacobian @ external).astype(float)

    def _model(self, joints: Vector) -> tuple[Vector, Vector]:
        """The torques that hold the arm up, and how the tool moves with each of three joints."""
        frames = self._chain.frames(joints)
        origins, axes = frames[:, :3, 3], frames[:3, :3, 2]
        moments = WEIGHTS_N @ origins - WEIGHTS_N.sum() * origins[:3]
        levers = (frames[-1] @ self._tool)[:3] - origins[:3]
        return np.cross(axes, moments)[:, 2], np.cross(axes, levers).T
