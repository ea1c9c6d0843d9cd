"""Fits a pinhole camera to measured pixels, and measures its error by cross-validation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.cameras.pinhole import Pinhole, in_mount_frame

FOLDS = 8
"""The measurements are split into this many parts. Each part is left out of one fit."""
ROUGH_OUTLIER_FRACTION = 0.015
"""Replaces `OUTLIER_FRACTION` in a fit that starts far from its solution."""
FOCAL_RANGE = 0.15, 4
"""The shortest and the longest focal length, as fractions of the picture's diagonal."""
MAX_EVALUATIONS = 50
"""A fit that has not converged after this many steps is stopped. Its error is then large."""

Selection = NDArray[np.bool_] | slice


class GeometryError(ShowHarnessError):
    """One camera's geometry cannot be found. The message gives the cause and the fix."""


class PixelMeasurements(ABC):
    """Pixels that one camera measured during a tour, and the model that predicts them."""

    OUTLIER_FRACTION: ClassVar[float]
    """A measurement counts less if it is off by over this fraction of the picture's diagonal."""
    measured: Vector
    """The measured columns and rows: (measurements, 2)."""
    views: NDArray[np.int_]
    """The number of the view from which each measurement comes. A view is left out as a whole."""

    @abstractmethod
    def predict(self, camera: Pinhole) -> Vector:
        """Return the pixels that this camera would have measured: (measurements, 2)."""

    def misses_px(self, camera: Pinhole) -> Vector:
        """Return how far each measured pixel is from the predicted one."""
        return np.asarray(np.linalg.norm(self.predict(camera) - self.measured, axis=1))

    def fit(self, guess: Pinhole, used: Selection = slice(None), rough: bool = False) -> Pinhole:
        """Return the camera near `guess` that explains the `used` measurements best.

        Set `rough` if the guess is poor. The result is then a good guess for a second fit.
        """

        def residuals(parameters: Vector) -> Vector:
            camera = Pinhole.from_parameters(parameters, guess.size)
            return np.ravel((self.predict(camera) - self.measured)[used])

        diagonal = np.hypot(*guess.size)
        bounds = np.full((2, 7), [[-np.inf], [np.inf]])
        bounds[:, -1] = diagonal * np.array(FOCAL_RANGE)
        solution = least_squares(
            residuals,
            guess.parameters,
            bounds=bounds,
            x_scale=[0.1] * 3 + [1] * 3 + [diagonal],
            loss="cauchy",
            f_scale=diagonal * (ROUGH_OUTLIER_FRACTION if rough else self.OUTLIER_FRACTION),
            ftol=1e-5,
            max_nfev=MAX_EVALUATIONS,
        )
        return Pinhole.from_parameters(solution.x, guess.size)


@dataclass(frozen=True)
class FittedCamera:
    """A camera's model, with its error in the picture and on the table."""

    camera: Pinhole
    error_px: float
    error_m: float


def cross_validate(
    measurements: PixelMeasurements, camera: Pinhole, targets: Vector, mounts: Frames
) -> FittedCamera:
    """Measure a fitted camera's error, by fitting it again without each part of the measurements.

    The error has two independent parts. One is the median miss of the measurements that were left
    out. The other is the jackknife's standard error of where the targets appear. It is large if
    the measurements fit many different cameras, for example because the hand had little room.

    Args:
        targets: Points on the table at which the error matters: (points, 3).
        mounts: The pose of the camera's mount for each target, or one pose for all.
    """
    _, view_ranks = np.unique(measurements.views, return_inverse=True)
    parts = [view_ranks % FOLDS == fold for fold in range(FOLDS)]
    refits = [measurements.fit(camera, ~part) for part in parts]
    misses = [
        measurements.misses_px(refit)[part] for refit, part in zip(refits, parts, strict=True)
    ]
    points = in_mount_frame(targets, mounts)
    pixels = np.array([refit.pixels(points) for refit in refits])
    variance = (FOLDS - 1) * pixels.var(axis=0).sum(axis=1).mean()
    error_px = float(np.hypot(np.median(np.concatenate(misses)), np.sqrt(variance)))
    return FittedCamera(camera, error_px, error_px * _metres_per_pixel(camera, targets, mounts))


def _metres_per_pixel(camera: Pinhole, targets: Vector, mounts: Frames) -> float:
    """Return the side of the square on the table that has the area of one pixel at the targets."""
    side_m = 0.001
    corners = targets + side_m * np.array([[(0, 0, 0)], [(1, 0, 0)], [(0, 1, 0)]])
    origin, *ends = camera.pixels(in_mount_frame(corners, mounts))
    areas_px = np.abs(np.linalg.det(np.stack(ends, axis=1) - origin[:, None]))
    return float(side_m / np.sqrt(max(np.median(areas_px), 1e-12)))
