"""The landing mark, against the renderer and the physics: aim by pixels alone, go down, grasp."""

import numpy as np
import pytest

from showharness import Unit
from showharness.gumi.settings import RecordSettings
from showharness.gumi.sharp_pictures import SharpPictures
from showharness.gumi.status import RecorderStatus


def red_centre(picture):
    red, green, blue = np.moveaxis(picture.astype(int), 2, 0)
    rows, columns = ((red > 80) & (red > 3 * green) & (red > 3 * blue)).nonzero()
    return (np.array([columns.mean(), rows.mean()]) + 0.5) / len(picture) if len(rows) > 9 else None


def key_toward_cube(arbiter, cameras):
    """Return the level move that brings the mark nearest to the cube, or None if it is there."""
    status = RecorderStatus.capture(arbiter)
    camera = next(name for name in cameras if red_centre(status.pictures[name]) is not None)
    (mark,) = (mark for mark in status.marks if mark.camera == camera)
    ring = np.array(mark.ring)  # its radius is 1 cm, and it lies level
    gap = red_centre(status.pictures[camera]) - mark.centre
    centimetres = gap / (np.ptp(ring, axis=0) / 2)
    axis = np.abs(centimetres).argmax()
    units = ((Unit.MV_LEFT, Unit.MV_RIGHT), (Unit.MV_FWD, Unit.MV_BACK))[axis]
    return units[int(gap[axis] > 0)] if abs(centimetres[axis]) > 1.2 else None


def aim_and_grasp(arbiter, cameras):
    for _ in range(15):
        if not (unit := key_toward_cube(arbiter, cameras)):
            break
        arbiter.press((unit,))
    arm = arbiter.recording.session.rig.interpreters[0].arm
    while arm.state().pose[2] > 0.03 and arbiter.press((Unit.MV_DOWN,)).result == "ok":
        pass
    arbiter.press((Unit.GRASP,))
    arbiter.press((Unit.MV_UP,))
    return arm.state().holding


@pytest.mark.slow
@pytest.mark.parametrize("rig", ["sim-franka", "sim-piper"])
def test_the_mark_on_the_cube_grips_it_in_19_of_20_layouts(rig):
    gripped = 0
    with RecordSettings(rig, "lift", None, seed=0).open() as arbiter:
        for _ in range(20):
            gripped += aim_and_grasp(arbiter, ("wrist", "scene"))
            arbiter.discard()
    assert gripped >= 19


def test_the_operator_gets_a_sharp_picture_and_the_dataset_the_cameras_own():
    sharp = SharpPictures()
    with RecordSettings("sim-franka", "lift", None).open() as arbiter:
        arbiter.press((Unit.MV_LEFT,))
        plain = RecorderStatus.capture(arbiter, sharp).pictures["scene"]
        arbiter.retry()
        sharp.wanted_heights["window"] = 500
        RecorderStatus.capture(arbiter, sharp)
        arbiter.press((Unit.MV_LEFT,))
        status = RecorderStatus.capture(arbiter, sharp)
    assert np.array_equal(status.observation.images["scene"], plain)
    assert status.pictures["scene"].shape == (512, 512, 3)
    assert red_centre(status.pictures["scene"]) == pytest.approx(red_centre(plain), abs=0.004)
