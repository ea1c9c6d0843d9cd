import itertools
import queue
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import cv2
import numpy as np
import pytest
from stand_ins.lab import wait_until

from showharness import Fault
from showharness.interpreters.cameras import realsense, stream
from showharness.interpreters.cameras.drift import find_drifts
from showharness.interpreters.cameras.opencv import OpenCVSettings, OpenCVSource
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.spec import BUILT_IN_RIGS


@pytest.mark.slow
def test_red_stays_red_and_upright_through_opencv_until_it_is_unplugged(tmp_path, monkeypatch):
    """The real OpenCV, on a video file in place of a device."""
    rng, path = np.random.default_rng(0), tmp_path / "camera.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for _ in range(110):
        frame = rng.integers(30, size=(48, 64, 3), dtype=np.uint8)
        frame[:24, :, 2] = 255  # BGR: the top half is red
        writer.write(frame)
    writer.release()

    class Device:
        def __init__(self, name, _, real=cv2.VideoCapture):
            self.capture = real(name)

        def __getattr__(self, name):
            time.sleep(0.02)
            return getattr(self.capture, name)

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    settings = OpenCVSettings(driver="opencv", device=str(path), width=64, height=48, rotation=90)
    picture = (camera := stream.CameraStream("scene", settings)).read()
    assert picture.shape == (64, 48, 3)
    assert picture[:, 30:].mean(axis=(0, 1)) == pytest.approx([255, 15, 15], abs=10)
    with pytest.raises(Fault, match="Plug it in again"):
        while True:
            camera.read()
            time.sleep(0.01)
    with pytest.raises(Fault, match="Set a width and a height"):
        stream.CameraStream("scene", settings.model_copy(update={"width": 640})).read()


@pytest.mark.slow
def test_no_picture_is_from_before_the_move_ended(monkeypatch):
    class Delayed(Source):
        """Each picture shows how many moves had ended when it was taken, two pictures ago."""

        def __init__(self, settings):
            self.pipeline = [0, 0]

        def grab(self):
            self.pipeline.append(ended)
            time.sleep(0.01)
            picture = np.full((16, 16, 3), self.pipeline[-3], np.uint8)
            picture[0, 0] = len(self.pipeline) % 256
            return picture

        def close(self):
            pass

    ended = 0
    monkeypatch.setattr(stream, "find_driver", lambda *_: Delayed)
    camera = stream.CameraStream(
        "scene", CameraSettings(driver="", width=16, height=16, latency=0.3)
    )
    for ended in range(1, 5):
        camera.discard_earlier_pictures()
        assert camera.read()[-1, -1, 0] == ended
    camera.close()


@pytest.mark.slow
def test_other_objects_and_light_are_no_drift_but_a_nudge_is(tmp_path):
    def views(rig, seeds):
        with open_rig(rig, "pick-place") as opened:
            for seed in seeds:
                opened.reset(seed)
                assert opened.step_to(opened.homes, StepSize())
                yield {name: camera.read() for name, camera in opened.cameras.items()}

    then, *others = views("sim-franka", range(20))
    for seen in others:
        dimmed = {name: (0.7 * picture).astype(np.uint8) for name, picture in seen.items()}
        assert not find_drifts(dimmed, then, settled=then)
    for look_at in ("[0.03, 0.03, 0.08]", "[0.03, 0.0, 0.12]"):
        text = BUILT_IN_RIGS["sim-franka"].read_text().replace("[0.03, 0.0, 0.08]", look_at)
        (file := tmp_path / "nudged.toml").write_text(text)
        for seen in views(file, range(5)):
            (drift,) = find_drifts(seen, then, settled=["scene"])
            assert str(drift) == "The camera scene has moved since calibration."


class FastClock:
    """In place of `time` for a stream, so that a camera's seconds pass fifty times as fast."""

    def __init__(self):
        self.now, self.fixed = 0.0, threading.local()

    def monotonic(self):
        return getattr(self.fixed, "now", self.now)

    def sleep(self, seconds):
        time.sleep(seconds / 50)
        self.now += seconds


def paced(monkeypatch, gaps, warm_up=0):
    """A camera that was asked for 30 a second. Its pictures say when they began, in 0.01 s."""
    clock, gaps = FastClock(), iter(gaps)

    class Paced(Source):
        WARM_UP_S = warm_up

        def __init__(self, settings):
            pass

        def grab(self):
            began = divmod(round(100 * clock.now), 256)
            clock.sleep(next(gaps))
            return np.full((16, 16, 3), (began[0] % 256, began[1], 0), np.uint8)

        def close(self):
            pass

    monkeypatch.setattr(stream, "find_driver", lambda *_: Paced)
    monkeypatch.setattr(stream, "time", clock)
    camera = stream.CameraStream("scene", CameraSettings(driver="", width=16, height=16, latency=0))
    return camera, clock, lambda: camera.read()[0, 0] @ [2.56, 0.01, 0]


def test_a_slow_camera_warms_up_in_the_same_time_and_is_not_frozen(monkeypatch):
    """The test lets it send three pictures, where a second's warm-up at `fps` would be thirty."""
    ended = threading.Event()
    gaps = itertools.chain([1, 1, 1], (ended.wait() for _ in itertools.count()))
    camera, _, read = paced(monkeypatch, gaps, warm_up=1)
    try:
        read()
        assert camera.rate == pytest.approx(1)
    finally:
        ended.set()
        camera.close()


@pytest.mark.parametrize("gap", [1 / 7.5, 0.2, 2.5])
def test_no_picture_of_a_slow_camera_began_before_the_move_ended(gap, monkeypatch):
    camera, clock, read = paced(monkeypatch, itertools.repeat(gap))
    with closing(camera):
        for _ in range(3):
            read()
            ended = clock.fixed.now = clock.now + gap / 2  # in the middle of an exposure
            camera.discard_earlier_pictures()
            del clock.fixed.now
            assert read() >= ended


def test_realsense_cameras_start_in_turn(monkeypatch):
    starting, together, rng = [], [], np.random.default_rng(0)

    def start(config):
        starting.append(config)
        time.sleep(0.1)
        together.append(len(starting))
        starting.remove(config)
        return MagicMock()

    def frames(_):
        time.sleep(0.01)
        picture = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)
        return SimpleNamespace(get_color_frame=lambda: SimpleNamespace(get_data=lambda: picture))

    sdk = MagicMock(config=MagicMock)
    sdk.context().query_devices.return_value = [Mock(get_info=lambda _, s=s: s) for s in "123"]
    sdk.pipeline = lambda: SimpleNamespace(start=start, wait_for_frames=frames, stop=list)
    monkeypatch.setitem(sys.modules, "pyrealsense2", sdk)
    monkeypatch.setattr(realsense, "_configure", Mock())
    monkeypatch.setattr(realsense.RealSenseSource, "WARM_UP_S", 0)
    keys = {"driver": "realsense", "width": 16, "height": 16}
    for camera in [
        stream.CameraStream(serial, CameraSettings(device=serial, **keys)) for serial in "123"
    ]:
        with closing(camera):
            camera.read()
    assert together == [1, 1, 1]


def test_an_exposure_that_the_camera_cuts_down_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Mock(get=lambda _: 330))
    settings = OpenCVSettings(driver="opencv", device=str(tmp_path), exposure_ms=100)
    with pytest.raises(Fault, match="grants exposure_ms = 33, not 100"):
        OpenCVSource(settings)
    OpenCVSource(settings.model_copy(update={"exposure_ms": 33}))


def test_the_newest_picture_does_not_wait_for_a_move_and_is_none_after_a_failure(monkeypatch):
    sent = queue.Queue()
    source = Mock(WARM_UP_S=0, grab=sent.get)
    driver = Mock(START_S=60, WARM_UP_S=0, return_value=source)
    monkeypatch.setattr(stream, "find_driver", lambda *_: driver)
    settings = CameraSettings(driver="", width=32, height=16, rotation=90)
    camera = stream.CameraStream("scene", settings)
    assert camera.newest() is None
    for shade in (1, 2):
        sent.put(np.full((16, 32, 3), shade, np.uint8))
    wait_until(lambda: camera.newest() is not None)
    camera.discard_earlier_pictures()
    assert np.array_equal(camera.newest(), np.full((32, 16, 3), 2))
    sent.put(np.zeros(1))
    wait_until(lambda: camera.newest() is None)
