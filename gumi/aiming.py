"""Finds where the fingers would land, and which way each key moves, in each camera's picture."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from showharness.gumi.keys import ActionKey
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.units import TRANSLATIONS, Unit

LANDING_HEIGHT_M = 0.015
"""The mark's height above the table, which is about that of the middle of a small object."""
RING_RADIUS_M = 0.01
RING_POINTS = 16

PicturePoint = tuple[float, float]
"""An (x, y) position in a picture, from (0, 0) at the top left to (1, 1) at the bottom right."""


@dataclass(frozen=True)
class KeyArrow:
    """The move of the tool point that a key would cause, in the picture of one camera."""

    camera: str
    key: ActionKey
    start: PicturePoint
    end: PicturePoint


@dataclass(frozen=True)
class LandingMark:
    """Where one arm's tool would arrive if it went straight down, in the picture of one camera."""

    camera: str
    arm: int
    tool: PicturePoint
    """The tool point now. The plumb line runs from here to `centre`."""
    centre: PicturePoint
    ring: tuple[PicturePoint, ...]
    """A level circle around `centre`."""
    fingers: tuple[tuple[PicturePoint, ...], ...]
    """For each finger, the two ends of its inner face, at the present opening."""


def key_arrows(rig: Rig, step_size: StepSize) -> Iterator[KeyArrow]:
    """Yield an arrow for each translation that a camera can show."""
    for name, camera in rig.cameras.items():
        units = list(TRANSLATIONS)
        # A wrist camera looks down, so moves up and down have no direction in its picture.
        if name.startswith("wrist"):
            units = [unit for unit in units if unit not in (Unit.MV_UP, Unit.MV_DOWN)]
        for arm in rig.setup.arms_seen_by(name):
            interpreter = rig.interpreters[arm]
            start = camera.project(interpreter.setpoint.position, arm)
            for unit in units if start else ():
                end = camera.project(interpreter.target(unit, step_size).position, arm)
                if start and end and not np.allclose(start, end):
                    yield KeyArrow(name, ActionKey(arm, unit), start, end)


def landing_marks(rig: Rig, widths: list[float]) -> Iterator[LandingMark]:
    """Yield a mark for each arm in each camera whose geometry is known.

    Args:
        widths: The distance between each arm's fingers, in metres.
    """
    for name, camera in rig.cameras.items():
        for arm in rig.setup.arms_seen_by(name):
            points = _mark_points(rig, arm, widths[arm])
            if camera.project(points[0], arm) is None:
                continue
            pixels = [pixel for point in points if (pixel := camera.project(point, arm))]
            if len(pixels) == len(points):
                fingers = tuple(pixels[2:4]), tuple(pixels[4:6])
                yield LandingMark(name, arm, pixels[0], pixels[1], tuple(pixels[6:]), fingers)


def _mark_points(rig: Rig, arm: int, width: float) -> np.ndarray:
    """Return the tool point, the landing point, both ends of both fingers, and then the ring."""
    setpoint = rig.interpreters[arm].setpoint
    x, y, z = setpoint.position
    centre = np.array([x, y, min(z, LANDING_HEIGHT_M)])
    # In the tool's frame, the fingers close along y.
    ends = [(end * RING_RADIUS_M, side * width / 2, 0) for side in (-1, 1) for end in (-1, 1)]
    fingers = setpoint.rotation.apply(ends) * (1, 1, 0)
    angles = np.linspace(0, 2 * np.pi, RING_POINTS, endpoint=False)
    ring = RING_RADIUS_M * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(RING_POINTS)])
    return np.vstack([setpoint.position, centre, centre + fingers, centre + ring])
