"""Times one move of a Piper, which the driver sends to the arm as a series of nearby waypoints."""

import math

from showharness.interpreters.arms import Vector
from showharness.interpreters.arms.clock import PolledClock

MAX_TICK_S = 0.02
"""The most time that one waypoint adds to a move, so that a pause causes no jump."""
MAX_ACCELERATION_M_PER_S2 = 0.8
"""With a higher acceleration, the arm's own inertia would be mistaken for contact."""
STALL_TIMEOUT_S = 1
"""How long a move waits for an arm that lags, before it ends."""


class JointTrajectory:
    """The waypoints of one move along a straight line in joint space, which starts and ends gently.

    The timing is a smoothstep, 3t² - 2t³. Its peak speed is 1.5 times the mean speed, and its peak
    acceleration is 6 * distance / seconds².

    Args:
        seconds: How long the move would take at a constant speed that is at the limit.
        metres: The longest distance that any link moves.
    """

    def __init__(self, start: Vector, end: Vector, seconds: float, metres: float) -> None:
        self._start = start
        self._end = end
        # Take long enough that the peak speed and the peak acceleration are both within limits.
        self._seconds = max(1.5 * seconds, math.sqrt(6 * metres / MAX_ACCELERATION_M_PER_S2))
        self._phase = 0.0
        """The fraction of the move's time that has passed."""
        self._elapsed = PolledClock(MAX_TICK_S)
        self._since_waypoint = PolledClock()

    def next_waypoint(self) -> Vector:
        """Return the joint angles to command next, in radians."""
        self._since_waypoint.restart()
        self._phase = phase = min(1, self._elapsed.poll() / self._seconds)
        return self._start + (self._end - self._start) * phase**2 * (3 - 2 * phase)

    def is_over(self) -> bool:
        """Return whether the last waypoint was given, or the arm has lagged for too long."""
        return self._phase == 1 or self._since_waypoint.poll() > STALL_TIMEOUT_S
