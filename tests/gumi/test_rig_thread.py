"""A slow arm and a slow policy, each held at a gate so that no test depends on speed."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies import LoadedPolicy
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.rig_thread import MAX_MOVE_WAIT_S, RigThread
from showharness.gumi.settings import RecordSettings
from showharness.gumi.status import RecorderStatus
from showharness.sim.tabletop.simulator import TabletopSimulator


class Gate:
    def __init__(self):
        self.reached, self.open = threading.Event(), threading.Event()

    def wait(self):
        self.reached.set()
        assert self.open.wait(60)

    def decide(self, batch):
        self.wait()
        return [Decision((Unit.MV_DOWN,))]


@pytest.fixture
def arbiter(data):
    with RecordSettings("sim-franka", "lift", data).open() as arbiter:
        yield arbiter


def press(rig_thread, unit):
    return rig_thread.submit(lambda arbiter: arbiter.press((unit,)), moves=True)


def recorded(data):
    return [(*step.action, step.source) for step in read_episodes(data)[0].steps()]


def test_presses_do_not_queue_behind_a_slow_arm_but_a_save_does(data, monkeypatch):
    gate, move = Gate(), TabletopSimulator.move
    monkeypatch.setattr(TabletopSimulator, "move", lambda *given: (gate.wait(), move(*given))[1])
    with RigThread(RecordSettings("sim-franka", "lift", data).open) as rig_thread:
        rig_thread.submit(lambda arbiter: arbiter.press((Unit.MV_UP,)))
        assert gate.reached.wait(60)
        late = [press(rig_thread, Unit.MV_LEFT) for _ in range(5)]
        rig_thread.submit(lambda arbiter: arbiter.save(success=True))
        time.sleep(2 * MAX_MOVE_WAIT_S)
        gate.open.set()
    assert all("dropped" in str(future.exception()) for future in late)
    assert recorded(data) == [("MV_UP", "human"), ("DONE", "human")]


@pytest.mark.slow
def test_a_key_overrules_a_policy_that_is_still_thinking(data):
    gate = Gate()

    @contextmanager
    def with_policy():
        with RecordSettings("sim-franka", "lift", data).open() as arbiter:
            yield ControlArbiter(
                arbiter.recording, LoadedPolicy(gate, arbiter.recording.session.step_size)
            )

    with RigThread(with_policy) as rig_thread:
        rig_thread.submit(ControlArbiter.toggle_policy)
        assert gate.reached.wait(60)
        pressed = press(rig_thread, Unit.MV_UP)
        time.sleep(2 * MAX_MOVE_WAIT_S)
        gate.open.set()
        assert (pressed.result(60).result, rig_thread.status.driver) == ("ok", "operator")
    assert recorded(data) == [("MV_UP", "intervention")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decide", "message"),
    [
        (lambda _: 1 / 0, "division by zero"),
        (lambda _: [Decision(("JUMP",))], "not an action"),
        (lambda _: [Decision((Unit.MV_UP,))], "stuck"),
        (lambda _: [Decision((Unit.STILL,))], "step budget"),
    ],
)
def test_a_policy_that_goes_wrong_hands_over(decide, message, arbiter):
    policy = type("Policy", (), {"decide": staticmethod(decide)})()
    arbiter.policy = LoadedPolicy(policy, arbiter.recording.session.step_size)
    arbiter.toggle_policy()
    for _ in range(50):
        arbiter.advance(overruled=lambda: False)
    assert (arbiter.driver, message in arbiter.recording.message.text) == ("operator", True)


def test_home_rises_first_turns_upright_and_records_nothing(arbiter):
    for unit in (Unit.RT_YAW_CW, Unit.RT_PITCH_FWD, *[Unit.MV_LEFT] * 7, *[Unit.MV_DOWN] * 4):
        arbiter.press((unit,))
    session, path = arbiter.recording.session, []
    arbiter.go_home()
    while arbiter.driver == "home":
        path.append(session.rig.setpoints[0].position)
        arbiter.advance(overruled=lambda: False)
    assert path[3] - path[0] == pytest.approx([0, 0, 0.06], abs=1e-6)
    metres, radians = session.rig.homes[0].distance_to(session.rig.setpoints[0])
    assert (metres < 0.018, radians < 0.01, session.steps) == (True, True, 13)


def test_an_arrow_points_where_the_gripper_then_shows(arbiter):
    """Against the renderer: the fingers' pixels move along the arrow."""
    rig = arbiter.recording.session.rig
    camera, model = rig.simulator.mujoco_cameras, rig.simulator.world.model
    fingers = [g for g in range(model.ngeom) if "finger" in model.body(model.geom_bodyid[g]).name]

    def centre():
        camera.renderer.enable_segmentation_rendering()
        camera.renderer.update_scene(rig.simulator.world.data, "scene")
        rows, columns = np.isin(camera.renderer.render()[..., 0], fingers).nonzero()
        camera.renderer.disable_segmentation_rendering()
        return np.array([columns.mean(), rows.mean()]) / 256

    for index in range(6):
        arrow, before = RecorderStatus.capture(arbiter).arrows[index], centre()
        arbiter.press((arrow.key.unit,))
        assert arrow.start == pytest.approx(before, abs=0.07)
        assert centre() - before == pytest.approx(np.subtract(arrow.end, arrow.start), abs=0.008)


def test_undo_takes_out_nothing_while_driving_off_the_record(arbiter):
    arbiter.press((Unit.MV_UP,))
    arbiter.recording.toggle_free_drive()
    with pytest.raises(ShowHarnessError, match="not recorded"):
        arbiter.undo()
    assert arbiter.recording.session.steps == 1


@contextmanager
def busy(rig_thread):
    """What is asked in the block waits behind a slow job."""
    gate = Gate()
    rig_thread.submit(lambda _: gate.wait(), takes_over=False)
    assert gate.reached.wait(60)
    try:
        yield
    finally:
        gate.open.set()


def test_a_recovery_that_was_asked_for_before_a_stop_does_not_clear_it(data):
    with RigThread(RecordSettings("sim-franka", "lift", data).open) as rig_thread:
        with busy(rig_thread):
            rig_thread.submit(ControlArbiter.recover, takes_over=False)
            rig_thread.stop()
        rig_thread.submit(ControlArbiter.take_over).result(60)
        assert "stop key" in (rig_thread.status.fault or "")
        rig_thread.submit(ControlArbiter.recover).result(60)
        assert rig_thread.status.fault is None


def test_a_start_that_waited_long_is_dropped(data, monkeypatch):
    monkeypatch.setattr("showharness.gumi.rig_thread.MAX_HANDOVER_WAIT_S", 0)
    with RigThread(RecordSettings("sim-franka", "lift", data).open) as rig_thread:
        assert "dropped" in str(
            rig_thread.submit(ControlArbiter.go_home, starts_motion=True).exception(60)
        )


def test_a_key_that_waited_long_for_a_policy_takes_over_and_moves_nothing(data, monkeypatch):
    monkeypatch.setattr("showharness.gumi.rig_thread.MAX_HANDOVER_WAIT_S", 0)
    with RigThread(RecordSettings("sim-franka", "lift", data).open) as rig_thread:
        with busy(rig_thread):
            rig_thread.submit(lambda arbiter: setattr(arbiter, "driver", "policy"))
            pressed = press(rig_thread, Unit.MV_UP)
        assert "dropped" in str(pressed.exception(60))
        assert (rig_thread.status.driver, rig_thread.status.steps) == ("operator", 0)
