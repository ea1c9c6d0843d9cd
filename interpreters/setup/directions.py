"""Finds which way the reference camera looks, from where it sees the fingers at a few places."""

import math

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Refusal, Vector
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.setup.jog import Jog
from showharness.types import Picture
from showharness.units import SHIFTS

PROBE_M = 0.04
LEAST_CHANGE = 15
"""Of 255, by which moving fingers stand out from noise."""
MAX_SPREAD = 0.15
"""Of the picture. A change that is spread wider is not the fingers alone."""
FLATTEST = 0.15
"""The sine of the least angle at which the camera must look down on the hand."""
AGAIN = "and run `showharness rig calibrate --cameras`"


def find_heading(jog: Jog, camera: Stream) -> float:
    """From home, goes a step each way that the limits allow, and back. The gripper ends open."""
    interpreter, step = jog.interpreter, StepSize(min(PROBE_M, jog.arm.limits.max_step))
    home = interpreter.setpoint
    probes = [interpreter.target(unit, step) for unit in SHIFTS[:4]]
    places, pixels = [], []
    for probe in probes:
        for target in (probe, home):
            plan = interpreter.plan_to(target)
            if isinstance(plan, Refusal) or (target is probe and jog.apart(plan)):
                break
            if not jog.execute(plan, step):
                raise ShowHarnessError(f"The arm met something. Clear the way, {AGAIN}.")
            if target is probe:
                places.append(probe.position[:2])
                pixels.append(_look(jog, camera))
    if len(places) < 3:
        raise ShowHarnessError(
            f"Home needs {100 * step.metres:g} cm of room on three sides. "
            "Run `showharness rig calibrate --again`, and choose another."
        )
    return heading_from(np.array(places), np.array(pixels))


def heading_from(places: Vector, pixels: Vector) -> float:
    """Forward is the way in which the fingers climb the picture fastest."""
    fit = np.linalg.lstsq(places - places.mean(axis=0), pixels - pixels.mean(axis=0))[0]
    right, forward = fit[:, 0], -fit[:, 1]
    if np.linalg.norm(forward) < FLATTEST * np.linalg.norm(right):
        raise ShowHarnessError(f"The scene camera is level with the hand. Raise it, {AGAIN}.")
    if np.linalg.det([right, forward]) <= 0:
        raise ShowHarnessError(
            f"The scene camera's picture is mirrored, or it looks from below. Mend that, {AGAIN}."
        )
    return math.atan2(forward[1], forward[0])


def fingers_in(closed: Picture, opened: Picture) -> Vector:
    """The column of what changed, and its lowest row: the hand hides more or less of the top."""
    from scipy.ndimage import gaussian_filter

    change = gaussian_filter(np.abs(closed.astype(float) - opened).mean(axis=2), 1)
    places = np.argwhere(change > max(LEAST_CHANGE, change.max() / 4))[:, ::-1]
    if not len(places) or places.std(axis=0).max() > MAX_SPREAD * max(change.shape):
        raise ShowHarnessError(
            "The scene camera cannot make out the fingers. It must see them at home, with nothing "
            f"else moving, and not be swapped with another. Mend that, {AGAIN}."
        )
    return np.array([places[:, 0].mean(), np.percentile(places[:, 1], 98)])


def _look(jog: Jog, camera: Stream) -> Vector:
    """Closing and opening the gripper changes nothing in the picture but the fingers."""
    pictures = []
    for closed in (True, False):
        jog.grip(closed)
        camera.outdate()
        pictures.append(camera.read())
    return fingers_in(*pictures)
