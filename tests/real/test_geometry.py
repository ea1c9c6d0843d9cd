"""`rig calibrate --geometry`, against pictures that are drawn with OpenCV's camera model."""

from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from stand_ins.in_memory_rig import ScriptedOperator, execute_step, open_in_memory_rig

from showharness import ShowHarnessError, Unit
from showharness.interpreters.arms import Refusal, Setpoint
from showharness.interpreters.cameras.drift import MOVED, CameraDrift
from showharness.interpreters.limits import SafetyEnvelope, Workspace, transform_points
from showharness.interpreters.rig import camera_monitor, read_rig
from showharness.interpreters.rig.calibration import write_picture
from showharness.interpreters.rig.camera_geometry import CameraGeometry
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup import geometry
from showharness.interpreters.setup.calibrate import clear_calibration
from showharness.interpreters.setup.check import RigChecker
from showharness.interpreters.setup.geometry_fit import FittedCamera, GeometryError
from showharness.interpreters.setup.geometry_fixed import fit_fixed_camera
from showharness.interpreters.setup.geometry_tour import GeometryTour, TourView, plan_stations
from showharness.interpreters.setup.geometry_wrist import fit_wrist_camera
from showharness.interpreters.setup.jog import prepare_joggers

TIPS = [(x, y, 0.01) for x in (-0.012, 0.012) for y in (-0.05, 0.05)]
ENVELOPE = SafetyEnvelope(Workspace((0.2, -0.3, 0), (0.7, 0.3, 0.3)), TIPS)
HOME = Setpoint(np.array([0.45, 0, 0.15]), Rotation.from_euler("x", np.pi), closed=False)
LENS = np.array([[260, 0, 159.5], [0, 260, 119.5], [0, 0, 1]])
BELOW_HOME = np.array([0.45, 0, 0.015])
OVERHEAD = CameraGeometry(
    on_hand=False,
    position=(0.4, 0, 1),
    orientation=(np.pi, 0, 0),
    focal_px=16,
    width=16,
    height=16,
    rotation=0,
    error_px=0.5,
    error_m=0.002,
)


def pose(position, axes, degrees):
    return Setpoint(np.array(position), Rotation.from_euler(axes, degrees, True), False).matrix


def seen(points, camera):
    inverse = np.linalg.inv(camera)
    turn, _ = cv2.Rodrigues(inverse[:3, :3])
    return cv2.projectPoints(np.array(points, float), turn, inverse[:3, 3], LENS, None)[0][:, 0]


def finger_views(camera, edit=lambda picture: picture):
    """The fingers fill the space between their open tips, and vanish when they close."""
    blank, views = np.zeros((240, 320, 3), np.uint8), []
    for station in plan_stations(HOME, ENVELOPE):
        box = transform_points(station.matrix[None], [*TIPS, *np.subtract(TIPS, (0, 0, 0.03))])[0]
        outline = cv2.convexHull(np.int32(16 * seen(box, camera)))
        opened = cv2.fillConvexPoly(blank.copy(), outline, (200, 200, 200), shift=4)
        views.append(TourView(station.matrix, {"scene": edit(opened)}, {"scene": edit(blank)}))
    return views


def table_views(camera, contrast, turn):
    """The table has seeded blots, with 2 mm to a pixel. Two fingers stay in the picture."""
    blots = np.random.default_rng(0).integers(contrast, size=(100, 100, 3), dtype=np.uint8)
    table = cv2.resize(blots, (500, 500), interpolation=cv2.INTER_CUBIC)
    square = np.float32([(200, 200), (200, 250), (250, 200), (250, 250)])
    on_table = np.c_[square / 500 - (0, 0.5), np.zeros(4)]
    views = []
    for angle in np.linspace(0, 2 * np.pi, 28):
        shift = 0.04 * np.array([np.cos(angle), np.sin(angle), np.sin(2 * angle)])
        tool = pose(HOME.position + shift, "xz", (180, turn * np.sin(angle)))
        warp = cv2.getPerspectiveTransform(square, np.float32(seen(on_table, tool @ camera)))
        picture = cv2.warpPerspective(table, warp, (320, 240))
        picture[:60, 60:100] = picture[:60, 220:260] = 0
        views.append(TourView(tool, {"wrist": picture}))
    return views


def test_a_fixed_camera_is_found_although_the_fingers_open_towards_it():
    camera = pose((0.45, -0.5, 0.4), "xy", (-120, 3))
    fit = fit_fixed_camera("scene", finger_views(camera), ENVELOPE)
    points = [BELOW_HOME, (0.3, 0.1, 0.015), (0.6, -0.1, 0.015)]
    assert fit.camera.pixels(np.array(points)) == pytest.approx(seen(points, camera), abs=1.5)
    assert 0 < fit.error_m < 0.003


@pytest.mark.parametrize(
    ("edit", "message"),
    [(np.zeros_like, "fingers at 0 of 16"), (np.fliplr, "mirrored"), (np.rot90, "not upright")],
)
def test_a_fixed_camera_that_would_mislead_is_refused(edit, message):
    views = finger_views(pose((0.45, -0.5, 0.4), "x", -120), edit)
    with pytest.raises(GeometryError, match=message):
        fit_fixed_camera("scene", views, ENVELOPE)


@pytest.mark.slow
def test_a_wrist_camera_is_found_but_not_over_a_plain_table_or_without_a_turn():
    camera = pose((0.06, 0.01, -0.07), "zy", (100, -20))
    fit = fit_wrist_camera("wrist", table_views(camera, contrast=256, turn=20))
    below_tool = [(0, 0, 0.05), (0, 0, 0.2), (0.05, 0.05, 0.1)]
    assert fit.camera.pixels(np.array(below_tool)) == pytest.approx(seen(below_tool, camera), abs=1)
    assert 0 < fit.error_m < 0.001
    with pytest.raises(GeometryError, match="newspaper"):
        fit_wrist_camera("wrist", table_views(camera, contrast=1, turn=20))
    with pytest.raises(GeometryError, match="while the hand turns"):
        fit_wrist_camera("wrist", table_views(camera, contrast=256, turn=0))


def test_the_tour_takes_only_allowed_steps_and_ends_at_contact(tmp_path, install, monkeypatch):
    def check_apart(motions):
        return Refusal("too near") if motions["arm"].target.position[1] > 0.05 else None

    with open_in_memory_rig(tmp_path, install, table_z=0.35) as rig:
        monkeypatch.setattr(rig, "check_apart", check_apart)
        jogger = prepare_joggers(rig, ScriptedOperator())["arm"]
        GeometryTour(jogger, {}, []).run()
        poses = [jogger.arm.pose_at(joints) for _, joints, _ in jogger.arm.driver.moves]
        assert rig.is_at_home()
        assert max(a.distance_to(b)[0] for a, b in pairwise(poses)) < 0.026
        assert 0.02 < max(pose.position[1] for pose in poses) < 0.051
        assert min(pose.position[2] for pose in poses) == pytest.approx(0.06, abs=0.002)
        monkeypatch.setattr(rig, "execute", execute := Mock(return_value=False))
        with pytest.raises(ShowHarnessError, match="met something"):
            GeometryTour(jogger, {}, []).run()
        assert execute.call_count == 1


def test_a_large_error_stores_nothing_and_keeps_the_rest(tmp_path, install, monkeypatch, capsys):
    fits = [FittedCamera(OVERHEAD.pinhole(), 1, error_m) for error_m in (0.02, 0.002)]
    monkeypatch.setattr(geometry, "fit_fixed_camera", Mock(side_effect=fits))
    monkeypatch.setattr(GeometryTour, "run", lambda _: finger_views(np.eye(4)))
    with open_in_memory_rig(tmp_path, install, ("left", "right")) as rig:
        rig.spec.update_calibration("left", cameras={"scene": OVERHEAD})
        with pytest.raises(ShowHarnessError, match="1 measurement"):
            geometry.measure_geometry(rig, ScriptedOperator())
    assert "for left is not stored. Its error is 1.0 pixels, or about 20" in capsys.readouterr().err
    assert [list(rig.spec.read_calibration(arm).cameras) for arm in rig.arms] == [[], ["scene"]]


def test_each_arm_has_its_own_frame_and_a_camera_on_a_hand_follows_it(tmp_path, install):
    with open_in_memory_rig(tmp_path, install, ("left", "right")) as rig:
        assert rig.cameras["scene"].project(BELOW_HOME, 0) is None
    spec = rig.spec
    spec.update_calibration("right", cameras={"scene": OVERHEAD})
    on_hand = {"on_hand": True, "position": (0, 0, 0), "orientation": (0, 0, 0)}
    spec.update_calibration("left", cameras={"scene": OVERHEAD.model_copy(update=on_hand)})
    with RealRig(spec) as rig:
        project = rig.cameras["scene"].project
        assert project(np.array([0.6, 0.1, 0]), 1) == pytest.approx((0.7, 0.4))
        assert project(np.array([0.6, 0.1, 2]), 1) is None
        assert execute_step(rig, Unit.MV_BACK, Unit.STILL)
        below_tool = rig.setpoints[0].position * (1, 1, 0)
        assert project(below_tool, 0) == pytest.approx((0.5, 0.5), abs=0.001)
    with RealRig(read_rig(spec.path, "right")) as rig:
        assert rig.cameras["scene"].project(np.array([0.6, 0.1, 0]), 0) == pytest.approx((0.7, 0.4))
        rig.cameras["scene"].read()
        assert list(rig.live_pictures()) == ["scene"]


def test_a_geometry_that_may_be_wrong_is_not_used(tmp_path, install, monkeypatch):
    def use(spec):
        findings = {finding.name: finding.detail for finding in RigChecker(spec).run()}
        with RealRig(spec) as rig:
            rig.accept_cameras()
            assert rig.drifts() == []
            return findings["scene: geometry"], rig.cameras["scene"].project(BELOW_HOME, 0)

    def find_drifts(_, references, *__):
        """The camera differs from the calibration's red picture, but not from an accepted one."""
        then = references["scene"]
        return [CameraDrift("scene", MOVED, then)] if then[0, 0, 0] else []

    (rig := open_in_memory_rig(tmp_path, install)).close()
    (spec := rig.spec).update_calibration("arm", cameras={"scene": OVERHEAD})
    told, point = use(spec)
    assert ("about 2 mm" in told, point is None) == (True, False)
    turned = spec.cameras["scene"].model_copy(update={"rotation": 180})
    told, point = use(replace(spec, cameras={"scene": turned}))
    assert ("another size or rotation" in told, point) == (True, None)
    monkeypatch.setattr(camera_monitor, "find_drifts", find_drifts)
    write_picture(spec.picture_path("scene"), np.full((16, 16, 3), (255, 0, 0), np.uint8))
    assert use(spec) == ("not used, because the view has changed", None)
    clear_calibration(spec, everything=False)
    assert spec.read_calibration("arm").cameras == {}
