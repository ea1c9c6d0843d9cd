"""Finds the geometry of a camera on a hand, from how the table moves in its picture during a tour.

The tool's poses and the table's height are known. The steps across and up then give the camera's
direction, height and focal length, and the turns give its distance from the tool's axis.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.cameras.pinhole import Pinhole
from showharness.interpreters.setup.geometry_fit import (
    FittedCamera,
    GeometryError,
    PixelMeasurements,
    cross_validate,
)
from showharness.interpreters.setup.geometry_tour import TourView
from showharness.types import Picture

TRACKING_PX = 400
"""Pictures are resized so that their longer side has this many pixels, as all sizes here assume."""
MAX_CORNERS = 60
CORNER_SPACING_PX = 15
MIN_CORNER_QUALITY = 0.002
"""Relative to the best corner. It is low, because the fingers often have the sharpest corners."""
PATCH_PX = 21
MIN_CORRELATION = 0.85
"""A track counts only if the patches around its two ends are this alike."""
MIN_MOTION_PX = 2
"""A corner that moves less is on the hand, and not on the table."""
MIN_MATCHES = 15
"""Fewer features than this can agree on a motion by chance."""
MIN_TRACKS = 5
"""A step is used only if this many corners were tracked over it."""
MIN_STEPS = 20
"""The table must be followed over this many steps."""
MIN_TURN_DEGREES = 20
"""In those steps, the hand must turn this far in all. Cross-validation cannot show a lack."""
GUESSED_OFFSET_M = 0.08
"""The first guesses put the camera this far behind the tool point."""


class TableTracks(PixelMeasurements):
    """Corners of the table, each tracked from the picture before a step to the one after it.

    Args:
        camera: If given, the tracking starts where this camera expects each corner. That is more
            exact, and does not confuse the repeats of a pattern.
    """

    OUTLIER_FRACTION = 0.001

    def __init__(self, tools: Frames, greys: Sequence[Picture], camera: Pinhole | None) -> None:
        self._tools = tools
        if camera:
            pairs = zip(pairwise(greys), self._homographies(camera), strict=True)
            tracks = [_track(before, after, warp) for (before, after), warp in pairs]
        else:
            tracks = [_track_without_camera(before, after) for before, after in pairwise(greys)]
        steps = [step for step, track in enumerate(tracks) if len(track) >= MIN_TRACKS]
        if len(steps) < MIN_STEPS:
            raise GeometryError(
                f"It could follow the table in {len(steps)} of {len(tracks)} steps, and needs "
                f"{MIN_STEPS}. It must be on this hand, and see a flat pattern sharply. When you "
                "are asked to clear the table, tape a newspaper page under the hand."
            )
        self.views = np.concatenate([np.full(len(tracks[step]), step) for step in steps])
        pixels = np.concatenate([tracks[step] for step in steps])
        self._starts, self.measured = pixels[:, 0], pixels[:, 1]

    def predict(self, camera: Pinhole) -> Vector:
        return _apply(self._homographies(camera)[self.views], self._starts)

    def _homographies(self, camera: Pinhole) -> Vector:
        """Return the matrix that maps the table's pixels before each step to those after it."""
        table_to_pixels = camera.table_homographies(self._tools)
        return np.asarray(table_to_pixels[1:] @ np.linalg.inv(table_to_pixels[:-1]))


def fit_wrist_camera(name: str, views: Sequence[TourView]) -> FittedCamera:
    """Return the named camera in the tool's frame, with its error on the table below the tool."""
    views = [view for view in views if name in view.opened]
    tools = np.array([view.tool for view in views])
    greys = [_small_grey(view.opened[name]) for view in views]
    tracks = TableTracks(tools, greys, None)
    fits = [tracks.fit(guess, rough=True) for guess in _first_guesses(greys[0])]
    camera = tracks.fit(min(fits, key=lambda fit: np.median(tracks.misses_px(fit))))
    tracks = TableTracks(tools, greys, camera)
    _require_turns(tools, np.unique(tracks.views))
    small = cross_validate(tracks, tracks.fit(camera), tools[:, :3, 3] * (1, 1, 0), tools)
    height, width, _ = views[0].opened[name].shape
    scale = max(width, height) / TRACKING_PX
    camera = Pinhole(small.camera.pose, scale * small.camera.focal_px, (width, height))
    return FittedCamera(camera, scale * small.error_px, small.error_m)


def _require_turns(tools: Frames, steps: NDArray[np.int_]) -> None:
    before, after = (Rotation.from_matrix(tools[index, :3, :3]) for index in (steps, steps + 1))
    if np.abs((after * before.inv()).as_rotvec(degrees=True)[:, 2]).sum() < MIN_TURN_DEGREES:
        raise GeometryError(
            f"It must follow the table while the hand turns by {MIN_TURN_DEGREES}° about the "
            "vertical. If the limits refused the turns, run `showharness rig calibrate --again`, "
            "and choose a home pose in which the hand can turn."
        )


def _first_guesses(picture: Picture) -> list[Pinhole]:
    """Return cameras that look along the fingers, in four rotations about that direction."""
    height, width = picture.shape
    return [
        Pinhole.from_parameters(
            np.array([0, 0, -GUESSED_OFFSET_M, 0, 0, roll, 0.7 * TRACKING_PX]), (width, height)
        )
        for roll in np.radians([0, 90, 180, -90])
    ]


def _track_without_camera(before: Picture, after: Picture) -> Vector:
    """Track the corners from the better of two starts.

    Optical flow alone loses a fine pattern that moves far. Matched features lose one that repeats.
    """
    by_flow = _track(before, after, np.eye(3), levels=3)
    warp = _match_features(before, after)
    return by_flow if warp is None else max(by_flow, _track(before, after, warp), key=len)


def _match_features(before: Picture, after: Picture) -> Vector | None:
    """Return the homography that most moving features agree on, or None if too few agree."""
    import cv2

    detector = cv2.ORB.create(fastThreshold=5)
    starts, start_descriptors = detector.detectAndCompute(before, np.full_like(before, 255))
    ends, end_descriptors = detector.detectAndCompute(after, np.full_like(after, 255))
    if min(len(starts), len(ends)) < MIN_MATCHES:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(start_descriptors, end_descriptors)
    pairs = np.array([(starts[match.queryIdx].pt, ends[match.trainIdx].pt) for match in matches])
    pairs = pairs[np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1) > MIN_MOTION_PX]
    if len(pairs) < MIN_MATCHES:
        return None
    warp, agree = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC)
    is_sound = warp is not None and agree.sum() >= MIN_MATCHES and np.linalg.matrix_rank(warp) == 3
    return np.asarray(warp, float) if is_sound else None


def _track(before: Picture, after: Picture, warp: Vector, levels: int = 1) -> Vector:
    """Return each corner's pixel before and after a step: (corners, 2, 2).

    Args:
        warp: The homography by which the table is expected to move.
        levels: How often the pictures are halved. More levels find a corner that is further from
            its expected place, but let the fingers disturb corners that are further from them.
    """
    import cv2

    size = before.shape[::-1]
    warped = cv2.warpPerspective(before, warp, size, borderMode=cv2.BORDER_REPLICATE)
    expected = np.asarray(warped, np.uint8)
    corners = cv2.goodFeaturesToTrack(
        expected, MAX_CORNERS, MIN_CORNER_QUALITY, CORNER_SPACING_PX, blockSize=7
    )
    if corners is None:
        return np.empty((0, 2, 2))
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        expected, after, corners, corners.copy(), maxLevel=levels
    )
    starts = _apply(np.linalg.inv(warp).astype(float), corners[:, 0].astype(float))
    tracks = np.stack([starts, ends[:, 0]], axis=1)
    moved = np.linalg.norm(tracks[:, 1] - tracks[:, 0], axis=1) > MIN_MOTION_PX
    inside = ((tracks >= 0) & (tracks < size)).all(axis=(1, 2))
    kept = [
        index
        for index in np.flatnonzero((found[:, 0] > 0) & moved & inside)
        if _correlation(expected, corners[index, 0], after, ends[index, 0]) > MIN_CORRELATION
    ]
    return np.asarray(tracks[kept])


def _correlation(before: Picture, start: Vector, after: Picture, end: Vector) -> float:
    """Return how alike the patches around two pixels are, from -1 to 1."""
    import cv2

    first = cv2.getRectSubPix(before, (PATCH_PX, PATCH_PX), start.tolist())
    second = cv2.getRectSubPix(after, (PATCH_PX, PATCH_PX), end.tolist())
    return float(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0])


def _apply(homographies: Vector, pixels: Vector) -> Vector:
    """Map pixels (points, 2) by one 3x3 homography, or each by its own."""
    mapped = np.einsum("...ij,...j->...i", homographies[..., :2], pixels) + homographies[..., 2]
    return np.asarray(mapped[:, :2] / mapped[:, 2:])


def _small_grey(picture: Picture) -> Picture:
    import cv2

    scale = TRACKING_PX / max(picture.shape)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=method), np.uint8)
