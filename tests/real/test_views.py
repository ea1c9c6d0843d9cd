"""No policy moves a real arm while a camera has moved, or two are swapped."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from stand_ins.in_memory_rig import FRANKA_CHAIN, InMemoryArm, InMemoryCamera, open_in_memory_rig
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import Decision, Fault, Unit
from showharness.deploy.plugins import Plugin
from showharness.deploy.policies import load_policy, loader
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.cameras.drift import find_drifts
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.rig.calibration import write_picture

UP = Decision((Unit.MV_UP,))
AWAY = FRANKA_CHAIN.ready + np.radians([10, 0, 0, 0, 0, 0, 10])


def blocks(seed):
    coarse = np.random.default_rng(seed).integers(256, size=(24, 24, 1), dtype=np.uint8)
    return coarse.repeat(4, 0).repeat(4, 1).repeat(3, 2)


@pytest.fixture
def desk(tmp_path, install, monkeypatch):
    """A rig whose cameras show `sees`, whose arm begins at `joints`, and which counts `moves`."""
    open_in_memory_rig(tmp_path, install).close()
    file, rng, connect = tmp_path / "memory.toml", np.random.default_rng(0), InMemoryArm.__init__
    desk = SimpleNamespace(file=file, sees={"eye": blocks(0), "hand": blocks(1)}, moves=[])
    desk.joints, desk.open = FRANKA_CHAIN.ready, lambda: open_rig(file, "Try")
    wrist = '[cameras.wrist]\ndriver = "memory"\ndevice = "hand"\nwidth = 96\nheight = 96'
    file.write_text(f"{file.read_text().replace('= 16', '= 96')}\n{wrist}\nlatency = 0")
    for name, picture in zip(("scene", "wrist"), desk.sees.values(), strict=True):
        write_picture(read_rig(file).picture_path(name), picture)

    def grab(camera):
        time.sleep(0.01)
        return desk.sees[camera.device] ^ rng.integers(2, size=(96, 96, 3), dtype=np.uint8)

    def place(arm, settings):
        connect(arm, settings)
        arm.put(desk.joints)
        arm.moves = desk.moves

    monkeypatch.setattr(
        InMemoryCamera, "__init__", lambda one, keys: setattr(one, "device", keys.device)
    )
    monkeypatch.setattr(InMemoryCamera, "grab", grab)
    monkeypatch.setattr(InMemoryArm, "__init__", place)
    return desk


def swap(desk):
    desk.sees = {"eye": desk.sees["hand"], "hand": desk.sees["eye"]}


def show(desk, rig, picture):
    desk.sees["eye"] = picture
    while np.abs(rig.cameras["scene"].read().astype(int) - picture).max() > 1:
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.parametrize("joints", [FRANKA_CHAIN.ready, AWAY], ids=["home", "away"])
def test_with_swapped_cameras_only_a_person_moves_the_arm(desk, joints, refusal):
    class CameraTestPlugin(Plugin):
        def before(self, seen):
            return Decision(UP.action, "intervention")

    swap(desk)
    desk.joints = joints
    assert "swapped" in refusal("run --yes --task Try --policy random --rig", desk.file)
    with desk.open() as rig:
        session, loaded = Session(rig), load_policy(ScriptedPolicy("MV_UP"), rig)
        reviewed = replace(loaded, plugins=(CameraTestPlugin(),)).driving([session])
        for attempt in (
            lambda: session.step(UP),
            lambda: session.step_unrecorded(Decision(UP.action, "agent")),
            lambda: session.step(reviewed.decide([session.observe()])[0]),
            lambda: rollout([Session(rig)], loaded.policy, 1),
            lambda: rig.accept_cameras(),
        ):
            with pytest.raises(Fault, match="swapped"):
                attempt()
        assert desk.moves == []
        assert session.step(Decision(UP.action, "human")).result == "ok"


@pytest.mark.slow
def test_a_failure_at_home_stands_elsewhere_until_a_comparison_passes_at_home(desk):
    def drives(joints):
        desk.joints = joints
        with desk.open() as rig:
            try:
                return Session(rig).step(UP).result == "ok"
            except Fault as fault:
                assert "scene has moved" in str(fault)
                return False

    desk.sees["eye"] = blocks(2)  # away from home, the arm and the objects could explain this
    assert [drives(AWAY), drives(FRANKA_CHAIN.ready), drives(AWAY)] == [True, False, False]
    desk.sees["eye"] = blocks(0)
    assert [drives(AWAY), drives(FRANKA_CHAIN.ready), drives(AWAY)] == [False, True, True]
    desk.sees["eye"] = np.roll(blocks(0), 3, axis=1)
    assert not drives(AWAY)
    write_picture(read_rig(desk.file).picture_path("scene"), desk.sees["eye"])  # as calibrate does
    assert drives(AWAY)


def test_a_moved_camera_is_accepted_until_it_moves_again_or_the_rig_closes(desk):
    desk.sees["eye"] = blocks(2)
    with desk.open() as rig:
        rig.accept_cameras()
        assert rig.drifts() == []
        assert Session(rig).step(UP).result == "ok"
        show(desk, rig, np.roll(blocks(2), 3, axis=1))
        with pytest.raises(Fault, match="has moved"):
            Session(rig).step(UP)
    with desk.open() as rig, pytest.raises(Fault, match="accept_cameras"):
        Session(rig).step(UP)


def test_the_cameras_are_compared_again_when_a_person_hands_the_arm_back(desk):
    with desk.open() as rig:
        (session := Session(rig)).step(UP)
        session.step(Decision(UP.action, "intervention"))
        show(desk, rig, np.roll(blocks(0), 3, axis=1))
        with pytest.raises(Fault, match="has moved"):
            session.step(UP)


def test_a_swap_is_told_from_a_move_under_a_rotation_and_between_two_wrists():
    then = {"scene": blocks(0), "wrist": np.rot90(blocks(1))}
    now = {"scene": blocks(1), "wrist": np.rot90(blocks(0))}
    assert [drift.swapped for drift in find_drifts(now, then, then)] == [True, True]

    left, right = blocks(2), blocks(3)
    left[:36] = right[:36]  # the same fingers
    then = {"wrist_left": left, "wrist_right": right}
    assert find_drifts(then, then, then) == []
    now = {"wrist_left": right, "wrist_right": left}
    assert [drift.swapped for drift in find_drifts(now, then, then)] == [True, True]


def test_a_blank_view_and_a_hand_that_has_moved_are_no_drift():
    noisy = np.random.default_rng(0).integers(120, 126, size=(2, 192, 192, 3), dtype=np.uint8)
    assert find_drifts({"wrist": noisy[0]}, {"wrist": noisy[1]}, ["wrist"]) == []
    table = np.full((96, 96, 3), 128, np.uint8)
    table[30:66, 30:66] = blocks(0)[:36, :36]
    assert find_drifts({"scene": np.roll(table, 3, 1)}, {"scene": table}, [], ["scene"]) == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "eval --episodes 1"])
def test_a_command_accepts_a_moved_camera_by_a_question_or_its_flag(
    command, desk, cli, refusal, answers, tmp_path, monkeypatch
):
    def attempt(run, typed, out, *more):
        answers(typed)
        desk.moves.clear()
        flags = "--rig", desk.file, "--out", tmp_path / out, *more
        return run(f"{command} --task Try --policy random --max-steps 1", *flags), len(desk.moves)

    monkeypatch.setattr(loader, "RandomPolicy", lambda _: ScriptedPolicy("MV_UP"))
    desk.sees["eye"] = blocks(2)
    message, moves = attempt(refusal, "nyy", "declined", *["--yes"] * (command == "run"))
    assert ("--accept-cameras" in message, moves) == (True, 0)
    assert attempt(cli, "yyn", "asked")[1] == 1
    assert attempt(cli, "yn", "flagged", "--accept-cameras")[1] == 1
    swap(desk)
    message, moves = attempt(refusal, "yyy", "swapped", "--accept-cameras")
    assert ("swapped" in message, moves) == (True, 0)


def test_a_trial_that_a_cameras_fault_ends_is_not_counted(
    desk, refusal, answers, tmp_path, monkeypatch
):
    def decide(batch):
        if batch[0].past:
            desk.sees.clear()
        return [UP]

    monkeypatch.setattr(loader, "RandomPolicy", lambda _: SimpleNamespace(decide=decide))
    answers("y")
    flags = "--rig", desk.file, "--out", tmp_path / "out"
    assert "not counted" in refusal("eval --task Try --policy random --episodes 1", *flags)
    assert [file.suffix for file in tmp_path.glob("out/trials/*")] == [".outage"]
