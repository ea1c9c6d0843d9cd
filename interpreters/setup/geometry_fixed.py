"""Finds the geometry of a fixed camera, from where it sees the fingers at a tour's stations."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from showharness.config import Point
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Vector
from showharness.interpreters.cameras.pinhole import Pinhole
from showharness.interpreters.limits import SafetyEnvelope, Workspace, transform_points
from showharness.interpreters.setup.directions import finger_change, pixel_quantile
from showharness.interpreters.setup.geometry_fit import (
    FittedCamera,
    GeometryError,
    PixelMeasurements,
    cross_validate,
)
from showharness.interpreters.setup.geometry_tour import TourView
from showharness.types import Picture

EDGE_FRACTION = 0.005
"""An edge of the fingers has this fraction of the change outside it, which may be noise."""
MIN_STATIONS = 10
"""The camera must find the fingers at this many stations."""
MIN_SPREAD_FRACTION = 0.02
"""The fingers' pixels must have this standard deviation, as a fraction of the picture's width."""


class FingerSightings(PixelMeasurements):
    """The middle column and the lowest row of the open fingers, at each station.

    That pixel is not the tool point's. If the fingers open towards the camera, the lowest row is
    that of the nearer fingertip, which is centimetres away. The prediction therefore projects the
    corners of the fingertips, which are `tips` in the tool's frame.
    """

    OUTLIER_FRACTION = 0.003

    def __init__(self, tools: Vector, pixels: Vector, tips: Sequence[Point]) -> None:
        self.measured = pixels
        self.views = np.arange(len(pixels))
        self.fingers = transform_points(tools, tips)
        """The corners of the open fingertips in the arm's frame: (stations, corners, 3)."""

    def predict(self, camera: Pinhole) -> Vector:
        columns, rows = np.moveaxis(camera.pixels(self.fingers), -1, 0)
        middles = (columns.min(axis=1) + columns.max(axis=1)) / 2
        return np.stack([middles, rows.max(axis=1)], axis=1)


def fit_fixed_camera(
    name: str, views: Sequence[TourView], envelope: SafetyEnvelope
) -> FittedCamera:
    """Return the named camera in the arm's frame, with its error on the workspace's table."""
    stations = [view for view in views if name in view.closed]
    tools, pixels = [], []
    for view in stations:
        with suppress(ShowHarnessError):  # the hand may hide its fingers at some stations
            pixels.append(_locate_outline(view.closed[name], view.opened[name]))
            tools.append(view.tool)
    if len(pixels) < MIN_STATIONS:
        raise GeometryError(
            f"It found the fingers at {len(pixels)} of {len(stations)} poses, and needs "
            f"{MIN_STATIONS}. It must see the fingers from the side, with nothing else moving. "
            "If the camera is on a hand, give it a name that starts with wrist."
        )
    height, width, _ = stations[0].closed[name].shape
    if np.linalg.norm(np.std(pixels, axis=0)) < MIN_SPREAD_FRACTION * width:
        raise GeometryError(
            "The fingers hardly move in its picture. Bring the camera nearer. If it is on a hand, "
            "give it a name that starts with wrist."
        )
    sightings = FingerSightings(np.array(tools), np.array(pixels), envelope.tips)
    camera = sightings.fit(sightings.fit(_first_guess(sightings, (width, height)), rough=True))
    _require_upright(camera)
    below_stations = sightings.fingers.mean(axis=1) * (1, 1, 0)
    targets = np.vstack([below_stations, _visible_table(camera, envelope.workspace)])
    return cross_validate(sightings, camera, targets, np.eye(4))


def _require_upright(camera: Pinhole) -> None:
    """Refuse a camera in whose picture the lowest row of the fingers is not their tip.

    A mirrored picture is refused too, because only a camera under the table explains it.
    """
    right_z, down_z, _, height_m = camera.pose[2]
    if height_m < 0 or -down_z < abs(right_z):
        raise GeometryError(
            "Its picture seems to be mirrored, or not upright. Set its `rotation` so that the "
            "fingers point down in the picture, and run `showharness rig calibrate --cameras`."
        )


def _visible_table(camera: Pinhole, workspace: Workspace) -> Vector:
    """Return the points of a grid on the workspace's table that are in the camera's picture."""
    xs, ys, _ = np.linspace(workspace.low, workspace.high, 6).T
    points = np.array([(x, y, 0) for x in xs for y in ys])
    pixels = camera.pixels(points)
    return np.asarray(points[((pixels >= 0) & (pixels < camera.size)).all(axis=1)])


def _locate_outline(closed: Picture, opened: Picture) -> Vector:
    """Return the middle column and the lowest row of the pixels that the fingers change."""
    weights = finger_change(closed, opened)
    columns, rows = weights.sum(axis=0), weights.sum(axis=1)
    left, right = (pixel_quantile(columns, edge) for edge in (EDGE_FRACTION, 1 - EDGE_FRACTION))
    return np.array([(left + right) / 2, pixel_quantile(rows, 1 - EDGE_FRACTION)])


def _first_guess(sightings: FingerSightings, size: tuple[int, int]) -> Pinhole:
    """Return the best pose for a usual lens, as if each pixel were the middle of the fingers."""
    import cv2

    lens = Pinhole(np.eye(4), max(size), size)
    _, turn, shift = cv2.solvePnP(
        sightings.fingers.mean(axis=1),
        sightings.measured,
        lens.intrinsics,
        np.zeros(4),
        flags=cv2.SOLVEPNP_SQPNP,
    )
    arm_to_camera = Pinhole.from_parameters(np.array([*shift.flat, *turn.flat, 1]), size).pose
    return Pinhole(np.linalg.inv(arm_to_camera).astype(float), lens.focal_px, size)
