"""Finds which way the scene camera looks, from where it sees the fingers at a few positions.

Each of these positions, one step away from the home pose, is called a *probe*.
"""

import math

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Refusal, Vector
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.setup.jog import ArmJogger
from showharness.types import Picture
from showharness.units import TRANSLATIONS

PROBE_DISTANCE_M = 0.04
"""How far the hand moves from home in each horizontal direction."""
MIN_PIXEL_CHANGE = 15
"""The smallest change of a pixel's value (0 to 255) that counts as movement, not as noise."""
MAX_SPREAD = 0.15
"""The largest standard deviation of the changed pixels' positions, as a fraction of the picture.

A change that is spread more widely does not come from the fingers alone.
"""
MIN_TILT_SINE = 0.15
"""The sine of the smallest angle at which the camera may look down on the hand."""
MIN_CHANGE_FRACTION = 0.25
"""A pixel counts as changed only above this fraction of the largest change in the picture."""
FINGERTIP_FRACTION = 0.95
"""The row of the fingertips is the one that has this fraction of the change above it."""
RETRY = "and run `showharness rig calibrate --cameras`"


def find_heading(jogger: ArmJogger, camera: CameraStream) -> float:
    """Move the hand around its home pose, and return the scene camera's heading.

    The arm must start at home. It takes one step in each horizontal direction that the limits
    allow, and comes back after each. The gripper ends open.

    Returns:
        The direction of "forward", in radians about z from the base's x axis.
    """
    interpreter = jogger.interpreter
    step = StepSize(min(PROBE_DISTANCE_M, jogger.arm.limits.max_step))
    home = interpreter.setpoint
    probes = [interpreter.target(unit, step) for unit in TRANSLATIONS[:4]]  # the horizontal units
    positions, pixels = [], []
    for probe in probes:
        for target in (probe, home):
            plan = interpreter.plan_to(target)
            if isinstance(plan, Refusal) or (target is probe and jogger.check_other_arm(plan)):
                break
            if not jogger.execute(plan, step):
                raise ShowHarnessError(f"The arm met something. Clear the way, {RETRY}.")
            if target is probe:
                positions.append(probe.position[:2])
                pixels.append(_observe_fingers(jogger, camera))
    if len(positions) < 3:
        raise ShowHarnessError(
            f"Home needs {100 * step.metres:g} cm of room on three sides. "
            "Run `showharness rig calibrate --again`, and choose another home pose."
        )
    return fit_heading(np.array(positions), np.array(pixels))


def fit_heading(positions: Vector, pixels: Vector) -> float:
    """Return the direction, in radians, in which the fingers move up the picture fastest.

    Args:
        positions: The tool's x and y in the arm's frame, in metres: (samples, 2).
        pixels: The column and row of the fingers at each position: (samples, 2).
    """
    fit = np.linalg.lstsq(positions - positions.mean(axis=0), pixels - pixels.mean(axis=0))[0]
    # The fit's columns are the gradients of the pixel's column and row. Rows count downward.
    right, forward = fit[:, 0], -fit[:, 1]
    if np.linalg.norm(forward) < MIN_TILT_SINE * np.linalg.norm(right):
        raise ShowHarnessError(
            f"The scene camera is level with the hand. Mount the camera higher, {RETRY}."
        )
    if np.linalg.det([right, forward]) <= 0:
        raise ShowHarnessError(
            f"The scene camera's picture is mirrored, or it looks from below. Fix that, {RETRY}."
        )
    return math.atan2(forward[1], forward[0])


def locate_fingers(closed: Picture, opened: Picture) -> Vector:
    """Return the fingers' column and row, from pictures of the gripper closed and open.

    The column is the mean of the pixels that changed. The row is near the lowest of those pixels,
    because the hand hides a varying part of the top of the fingers. Both are finer than a pixel,
    because an error of one row can turn the heading by several degrees.
    """
    weights = finger_change(closed, opened)
    column = np.average(np.arange(weights.shape[1]), weights=weights.sum(axis=0))
    return np.array([column, pixel_quantile(weights.sum(axis=1), FINGERTIP_FRACTION)])


def finger_change(closed: Picture, opened: Picture) -> Vector:
    """Return how much each pixel changes when the gripper opens. It is 0 away from the fingers."""
    from scipy.ndimage import gaussian_filter

    change = gaussian_filter(np.abs(closed.astype(float) - opened).mean(axis=2), 1)
    threshold = max(MIN_PIXEL_CHANGE, MIN_CHANGE_FRACTION * change.max())
    changed_pixels = np.argwhere(change > threshold)
    if not len(changed_pixels) or changed_pixels.std(axis=0).max() > MAX_SPREAD * max(change.shape):
        raise ShowHarnessError(
            "The scene camera cannot find the fingers. It must see them at home, with nothing "
            f"else moving, and not be swapped with another. Fix that, {RETRY}."
        )
    return np.asarray((change - threshold).clip(min=0))


def pixel_quantile(weights: Vector, fraction: float) -> float:
    """Return the position in a line of pixels that has this fraction of the weights before it."""
    fraction_before = weights.cumsum() / weights.sum()  # before each pixel's far edge
    return float(np.interp(fraction, fraction_before, np.arange(len(weights)) + 0.5))


def _observe_fingers(jogger: ArmJogger, camera: CameraStream) -> Vector:
    """Locate the fingers by closing and opening them, which changes nothing else in the picture."""
    pictures = []
    for closed in (True, False):
        jogger.grip(closed)
        camera.discard_earlier_pictures()
        pictures.append(camera.read())
    return locate_fingers(*pictures)
