"""Holds our kinematics to the pose that an arm itself reports."""

import math
import time

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.arms.driver import Driver

TOLERANCE = 0.003, math.radians(1)
TRIES, RETRY_S = 5, 0.02
"""The joints and the pose come in separate reports, so one reading can be of two moments."""


def require_same_flange(driver: Driver) -> None:
    for _ in range(TRIES):
        if (reported := driver.flange()) is None:
            return
        frames = reported, driver.chain.frames(driver.joints())[-1]
        gap = Setpoint.gap(*(Setpoint.at(frame, closed=False) for frame in frames))
        if np.less_equal(gap, TOLERANCE).all():
            return
        time.sleep(RETRY_S)
    raise Fault(
        f"The arm reports its flange {1000 * gap[0]:.1f} mm and {math.degrees(gap[1]):.1f}° from "
        "where the driver's geometry puts it, so the limits would not hold. Check `model` in the "
        "rig file, or the table of your own driver."
    )
