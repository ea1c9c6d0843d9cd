"""Checks a driver's kinematics against the flange pose that the arm itself reports."""

import math
import time

from showharness.errors import Fault
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.arms.driver import Driver

TOLERANCE_M = 0.003
TOLERANCE_RAD = math.radians(1)
MAX_TRIES = 5
"""The joints and the pose come in separate reports, so one reading can mix two moments."""
RETRY_S = 0.02


def require_same_flange(driver: Driver) -> None:
    """Raise `Fault` if the flange pose that the arm reports differs from the computed one.

    A driver that reports no flange pose always passes.
    """
    for _ in range(MAX_TRIES):
        reported_frame = driver.flange()
        if reported_frame is None:
            return
        computed_frame = driver.chain.frames(driver.joints())[-1]
        reported = Setpoint.from_matrix(reported_frame, closed=False)
        computed = Setpoint.from_matrix(computed_frame, closed=False)
        metres, radians = reported.distance_to(computed)
        if metres <= TOLERANCE_M and radians <= TOLERANCE_RAD:
            return
        time.sleep(RETRY_S)
    raise Fault(
        f"The arm reports its flange {1000 * metres:.1f} mm and {math.degrees(radians):.1f}° from "
        "where the driver's geometry puts it, so the safety limits would not be reliable. Check "
        "`model` in the rig file, or the `Chain` of your own driver."
    )
