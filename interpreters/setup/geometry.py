"""`rig calibrate --geometry`: finds each camera's pose and lens, with no printed board.

Each arm goes on a *tour* of poses, and each camera is fitted in the frame of each arm that it sees.
"""

from collections.abc import Sequence

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.files import require_writable
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.rig.camera_geometry import CameraGeometry
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.rig.real_spec import RealRigSpec
from showharness.interpreters.setup.geometry_fit import GeometryError
from showharness.interpreters.setup.geometry_fixed import fit_fixed_camera
from showharness.interpreters.setup.geometry_tour import LOW_M, RADIUS_M, GeometryTour, TourView
from showharness.interpreters.setup.geometry_wrist import fit_wrist_camera
from showharness.interpreters.setup.jog import ArmJogger, prepare_joggers
from showharness.interpreters.setup.poses import go_home
from showharness.operator_input import Operator
from showharness.progress import print_status

MAX_ERROR_M = 0.01
"""A camera whose error on the table is larger gets no geometry."""
MIN_TOUR_SIZE_M = 0.04
"""The tour must span this much along each axis."""
FIXED_FIX = (
    "Bring the camera nearer, or use a lens with less distortion. Use soft light, in which the "
    "fingers cast no sharp shadow and stand out from what is behind them."
)
WRIST_FIX = (
    "Tighten the camera's mount, or use a lens with less distortion. When you are asked to clear "
    "the table, tape a newspaper page under the hand."
)


def measure_geometry(rig: RealRig, operator: Operator) -> None:
    """Find, report and store the geometry of every camera. The arms move.

    Raises:
        ShowHarnessError: If a camera gets no geometry. That of the other cameras is stored.
    """
    require_writable(rig.spec.calibration_folder)
    go_home(rig, operator)
    if any(setpoint.closed for setpoint in rig.setpoints):
        raise ShowHarnessError("The gripper must be open. Run this again, and let it open.")
    if rig.drifts():  # the geometry must belong to the views that later comparisons expect
        raise CameraFault(rig.camera_monitor.describe())
    joggers = list(prepare_joggers(rig, operator).values())
    joggers[0].require_confirmation(
        f"To find the cameras' geometry, {'each' if len(joggers) > 1 else 'the'} hand goes "
        f"{100 * RADIUS_M:g} cm each way and down to {100 * LOW_M:g} cm above the table. It turns, "
        "and its gripper closes and opens. Clear the table, and keep out of the picture. If the "
        "table is plain, tape a newspaper page under a wrist camera. Go?"
    )
    failures = sum(_measure_arm(rig, index, jogger) for index, jogger in enumerate(joggers))
    if failures:
        raise ShowHarnessError(
            f"{failures} measurement(s) failed, and any others are stored. Fix what is said above, "
            "and run `showharness rig calibrate --geometry` again."
        )


def label_geometry(spec: RealRigSpec, camera: str, arm: str) -> str:
    """Return how messages name a camera's geometry in one arm's frame."""
    return f"{camera}: geometry for {arm}" if spec.has_two_arms else f"{camera}: geometry"


def _measure_arm(rig: RealRig, index: int, jogger: ArmJogger) -> int:
    """Take one arm on its tour, replace its cameras' geometry, and return how many failed."""
    cameras = {
        name: camera
        for name, camera in rig.cameras.items()
        if index in rig.setup.arms_seen_by(name)
    }
    views = GeometryTour(jogger, cameras, list(filter(_is_on_hand, cameras))).run()
    geometries = {}
    for name in cameras:
        label = label_geometry(rig.spec, name, jogger.name)
        try:
            geometries[name] = _fit_camera(rig.spec, name, jogger, views)
            print_status(f"{label} has an error of {geometries[name].describe_error()}.")
        except GeometryError as error:
            print_status(f"{label} is not stored. {error}")
    rig.spec.update_calibration(jogger.name, cameras=geometries)
    if not rig.is_at_home():  # the limits refused the straight way back
        go_home(rig, jogger.operator)
    return len(cameras) - len(geometries)


def _fit_camera(
    spec: RealRigSpec, name: str, jogger: ArmJogger, views: Sequence[TourView]
) -> CameraGeometry:
    _require_room(views)
    on_hand = _is_on_hand(name)
    envelope = jogger.interpreter.envelope
    fit = fit_wrist_camera(name, views) if on_hand else fit_fixed_camera(name, views, envelope)
    errors = fit.error_px, fit.error_m
    geometry = CameraGeometry.from_pinhole(fit.camera, spec.cameras[name], on_hand, errors)
    if fit.error_m > MAX_ERROR_M:
        raise GeometryError(
            f"Its error is {geometry.describe_error()}, and at most {1000 * MAX_ERROR_M:g} mm is "
            f"allowed. {WRIST_FIX if on_hand else FIXED_FIX}"
        )
    return geometry


def _require_room(views: Sequence[TourView]) -> None:
    positions = [view.tool[:3, 3] for view in views]
    if not positions or np.ptp(positions, axis=0).min() < MIN_TOUR_SIZE_M:
        raise GeometryError(
            f"The limits do not let the hand move {100 * MIN_TOUR_SIZE_M:g} cm along each axis. "
            "Run `showharness rig calibrate --again`, and choose a home pose with more room."
        )


def _is_on_hand(camera: str) -> bool:
    return camera.startswith("wrist")
