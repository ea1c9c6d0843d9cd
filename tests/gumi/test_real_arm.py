"""What GUMI adds for a real arm: its force, its cameras' comparison, and a stop on leaving."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pygame
import pytest
from stand_ins.in_memory_rig import InMemoryArm, InMemoryCamera, open_in_memory_rig
from stand_ins.lab import wait_until
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import ShowHarnessError, Unit
from showharness.deploy.policies import LoadedPolicy
from showharness.gumi.api import serve_api
from showharness.gumi.api_requests import POST_ROUTES, StepRequest, UndoRequest, observation_json
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.canvas import Canvas
from showharness.gumi.controller import KeyController
from showharness.gumi.display import open_display as opened_display
from showharness.gumi.keys import load_key_map
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.gumi.view import RecorderView
from showharness.gumi.window import RecorderWindow
from showharness.interpreters.arms import Force
from showharness.interpreters.rig.calibration import write_picture


@pytest.fixture
def scene(monkeypatch):
    """What the camera sees, which is at first what it saw at calibration."""
    rng = np.random.default_rng(0)
    picture = rng.integers(256, size=(24, 24, 1), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    picture = picture.repeat(3, 2)

    def grab(_):
        time.sleep(0.01)
        return picture ^ rng.integers(2, size=picture.shape, dtype=np.uint8)

    monkeypatch.setattr(InMemoryCamera, "grab", grab)
    return picture


def bump(scene):
    scene[:] = np.roll(scene, 5, axis=1)


@pytest.fixture
def opening(tmp_path, install, scene, data):
    with open_in_memory_rig(tmp_path, install) as rig:
        (file := rig.spec.path).write_text(file.read_text().replace("= 16", "= 96"))
        write_picture(rig.spec.picture_path("scene"), scene)

    @contextmanager
    def with_policy():
        with RecordSettings(str(file), "Try", data).open() as arbiter:
            policy = LoadedPolicy(ScriptedPolicy("STILL"), arbiter.recording.session.step_size)
            yield ControlArbiter(arbiter.recording, policy)

    return with_policy


@pytest.fixture
def at_window(display, monkeypatch):
    """Opens the window, and runs a script that is given the keyboard and all that is written."""
    for name in ("DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.setenv(name, display[name])
    written, write = set(), Canvas.text
    monkeypatch.setattr(Canvas, "text", lambda *a, **k: (written.add(a[1]), write(*a, **k))[1])

    def xdotool(words):
        subprocess.run(["xdotool", *words.split()], env=display, check=True, timeout=60)

    def person(script):
        try:
            wait_until(lambda: written)
            xdotool(f"windowfocus --sync {pygame.display.get_wm_info()['window']}")
            script(lambda key: xdotool(f"sleep 0.1 key {key}"), written)
        finally:
            pygame.event.post(pygame.Event(pygame.QUIT))

    def run(rig_thread, script):
        with opened_display(otherwise=""), ThreadPoolExecutor() as pool:
            done = pool.submit(person, script)
            RecorderWindow(rig_thread, load_key_map(1)).run()
            done.result()

    return run


def test_the_force_is_shown_with_its_limit_and_its_origin(opening, at_window, monkeypatch):
    def script(_, written):
        wait_until(lambda: "No force is reported" in written)
        assert observation_json(rig_thread.status)["forces"] == [None]
        for measured, word in ((True, "measured"), (False, "estimated")):
            force = Force(np.array([0, 3.0, -4.0]), measured)
            monkeypatch.setattr(InMemoryArm, "force", lambda _, force=force: force)
            wait_until(
                lambda word=word: f"Force 5 of {rig_thread.status.max_force:g} N, {word}" in written
            )
            assert observation_json(rig_thread.status)["forces"] == [
                {"newtons": 5, "measured": measured}
            ]

    with RigThread(opening) as rig_thread:
        at_window(rig_thread, script)
        assert observation_json(rig_thread.status)["max_force"] == rig_thread.status.max_force
        assert rig_thread.submit(lambda arbiter: arbiter.recording.session.rig.fault).result(60)


def test_during_a_move_the_pictures_stay_live_and_dropped_presses_stay_on_screen(
    opening, scene, monkeypatch
):
    is_moving = True
    monkeypatch.setattr(InMemoryArm, "moving", lambda arm: is_moving and bool(arm.moves))
    monkeypatch.setattr("showharness.gumi.message.DROPPED_WARNING_S", 60)
    with RigThread(opening) as rig_thread:
        controller = KeyController(rig_thread, load_key_map(1), is_down=lambda _: False)
        arm = rig_thread.submit(lambda a: a.recording.session.rig.arms["arm"].driver).result(60)
        rig_thread.submit(lambda arbiter: arbiter.press((Unit.MV_DOWN,)))
        wait_until(lambda: arm.moves)
        scene[:] = 200
        wait_until(lambda: rig_thread.pictures(rig_thread.status)["scene"].min() >= 200)
        for key in ("A", "d"):
            controller.key_down(key)
            controller.key_up(key)
        time.sleep(0.3)
        is_moving = False
        rig_thread.submit(lambda arbiter: arbiter.press((Unit.MV_DOWN,))).result(60)
        view = RecorderView.build(rig_thread.status, controller, {})
    assert view.alert == "2 key presses were dropped: the arm was still moving."


def test_a_policy_stops_when_the_window_hangs(opening, monkeypatch):
    monkeypatch.setattr("showharness.gumi.rig_thread.MAX_UNWATCHED_S", 0.2)
    decide = ScriptedPolicy.decide

    def decide_while_the_window_hangs(policy, batch):
        rig_thread.report_watching()
        time.sleep(0.3)
        return decide(policy, batch)

    monkeypatch.setattr(ScriptedPolicy, "decide", decide_while_the_window_hangs)
    with RigThread(opening) as rig_thread:
        rig_thread.submit(ControlArbiter.toggle_policy).result(60)
        wait_until(lambda: "window was stalled" in rig_thread.status.message.text)
        assert (rig_thread.status.driver, rig_thread.status.steps) == ("operator", 0)


def test_a_real_arm_is_stopped_before_the_api_has_closed(opening):
    with RigThread(opening) as rig_thread:
        with serve_api(rig_thread, load_key_map(1), 0, "t" * 16):
            pass
        assert rig_thread.submit(lambda arbiter: arbiter.recording.session.rig.fault).result(60)


def test_with_a_moved_camera_only_keys_drive_until_a_person_accepts(opening, scene, at_window):
    def script(press, written):
        wait_until(lambda: "It has moved since calibration. Shift+F5 accepts that" in written)
        press("f")
        wait_until(lambda: rig_thread.status.steps == 1)
        press("p")
        wait_until(lambda: "No policy or agent moves" in rig_thread.status.message.text)
        press("F5")
        wait_until(lambda: "nothing to recover" in rig_thread.status.message.text)
        assert (rig_thread.status.driver, bool(rig_thread.status.drifts)) == ("operator", True)
        press("shift+F5")
        wait_until(lambda: not rig_thread.status.drifts)
        assert (
            rig_thread.submit(StepRequest(action="MV_DOWN").apply).result(60)["move"]["result"]
            == "ok"
        )
        press("p")
        wait_until(lambda: rig_thread.status.steps > 2)

    bump(scene)
    with RigThread(opening) as rig_thread:
        at_window(rig_thread, script)


def test_with_no_window_an_agent_is_refused_and_cannot_accept(opening, scene):
    with RigThread(opening) as rig_thread:
        bump(scene)
        wait_until(lambda: rig_thread.submit(lambda p: p.recording.session.rig.drifts()).result(60))
        rig_thread.submit(lambda arbiter: arbiter.press((Unit.MV_DOWN,))).result(60)
        for request in (UndoRequest(), StepRequest(action="MV_DOWN")):
            with pytest.raises(ShowHarnessError, match=r"scene has moved.*a person accepts"):
                rig_thread.submit(request.apply).result(60)
        assert rig_thread.status.steps == 1
        for kind in set(POST_ROUTES.values()) - {StepRequest}:
            rig_thread.submit(kind().apply).exception(60)
        assert list(observation_json(rig_thread.status)["moved_cameras"]) == ["scene"]


def test_p_does_not_restart_a_policy_that_has_just_stopped_by_itself(opening, at_window):
    def script(press, _):
        def stop_unseen(arbiter):
            arbiter.take_over()
            press("p")
            wait_until(lambda: not rig_thread._jobs.empty())

        press("p")
        wait_until(lambda: rig_thread.status.driver == "policy")
        rig_thread.submit(stop_unseen, takes_over=False).result(60)
        assert (
            rig_thread.submit(lambda arbiter: arbiter.driver, takes_over=False).result(60)
            == "operator"
        )

    with RigThread(opening) as rig_thread:
        at_window(rig_thread, script)


def test_going_home_works_with_a_moved_camera_as_only_home_can_clear_it(opening, scene):
    bump(scene)
    with RigThread(opening) as rig_thread:
        rig_thread.submit(lambda arbiter: arbiter.press((Unit.MV_DOWN,))).result(60)
        rig_thread.submit(ControlArbiter.go_home).result(60)
        wait_until(lambda: rig_thread.status.driver == "operator")
        assert rig_thread.status.at_home


def test_a_person_accepts_a_moved_camera_by_a_flag(opening, scene, cli, tmp_path, monkeypatch):
    def run(window, _):
        moves.append(
            window._rig_thread.submit(StepRequest(action="MV_DOWN").apply).result(60)["move"][
                "result"
            ]
        )

    moves = []
    bump(scene)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr(RecorderWindow, "run", run)
    flags = "--rig", tmp_path / "memory.toml", "--out", tmp_path / "accepted"
    cli("record --task Try --accept-cameras", *flags)
    assert moves == ["ok"]
