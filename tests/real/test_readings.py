"""An arm's own readings count, and not its commands: the fingers, the flange and the adapter."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from stand_ins.in_memory_rig import execute_step, open_in_memory_rig
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import Fault, Unit
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.arms import can_adapter
from showharness.interpreters.arms.piper_models import MODELS, piper_chain
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.check import RigChecker

PLAIN = [
    (0.123, 0, 0, 0),
    (0, 0, -90, -172.22),
    (0, 0.28503, 0, -102.78),
    (0.25075, -0.02198, 90, 0),
    (0, 0, -90, 0),
    (0.091, 0, 90, 0),
]
"""AgileX's rows, as its pyAgxArm has them: d, a, alpha and offset."""
OTHER_ROWS = {
    "piper": {},
    "piper-h": {3: (0.25575, -0.02198, 90, 0), 5: (0.0963, 0, 90, 0)},
    "piper-l": {2: (0, 0.33823, 0, -102.78), 3: (0.32075, -0.02301, 90, 0)},
    "piper-x": {
        0: (0.123, 0, 0, 180),
        1: (0, 0, 90, 7.78),
        2: (0, 0.28503, 0, 162.61),
        3: (0, 0.27364, 0, 4.62),
        4: (0, 0.07466, -90, 90),
        5: (0.03526, 0, 90, 0),
    },
}


def connected(lab):
    return RealRig(read_rig(lab.file), cameras=False)


def jam(lab, jammed):
    lab.board["jammed"] = jammed
    if hasattr(lab, "arm"):
        lab.arm.jammed = jammed


def test_a_release_with_jammed_fingers_is_a_fault_and_the_next_one_is_sent(lab):
    with connected(lab) as rig:
        assert execute_step(rig, Unit.GRASP)
        jam(lab, True)
        with pytest.raises(Fault, match="did not open"):
            execute_step(rig, Unit.RELEASE)
        jam(lab, False)
        rig.recover()
        assert rig.setpoints[0].closed
        assert execute_step(rig, Unit.RELEASE)
        assert rig.interpreters[0].arm.state().gripper_width > 0.06


def test_fingers_that_open_or_close_only_in_part_are_noticed(tmp_path, install):
    with open_in_memory_rig(tmp_path, install) as rig:
        driver, sent = rig.arms["arm"].driver, []
        execute_step(rig, Unit.GRASP)
        driver.grip = lambda closed: (sent.append(closed), setattr(driver, "width", lambda: 0.05))
        assert not execute_step(rig, Unit.RELEASE)
        with pytest.raises(Fault, match="did not open"):
            execute_step(rig, Unit.RELEASE)
        rig.recover()
        with pytest.raises(Fault, match="did not close"):
            execute_step(rig, Unit.GRASP)
    assert sent == [False, False, True]


@pytest.mark.parametrize("unit", [Unit.GRASP, Unit.RELEASE])
def test_a_grip_that_a_stop_cut_short_is_judged_on_recovering(unit, tmp_path, install):
    """The grasp closes on something, and the release jams."""
    with open_in_memory_rig(tmp_path, install) as rig:
        driver, sent, polls = rig.arms["arm"].driver, [], iter([True])

        def grip(closed):
            sent.append(closed)
            driver.width = lambda: 0.03

        driver.grip = grip
        if unit is Unit.RELEASE:
            execute_step(rig, Unit.GRASP)
        driver.moving = lambda: next(polls, False) and not rig.stop()
        with pytest.raises(Fault, match="stop key"):
            execute_step(rig, unit)
        if unit is Unit.RELEASE:
            with pytest.raises(Fault, match="did not open"):
                rig.recover()
        rig.recover()
        assert rig.interpreters[0].arm.state().holding
        execute_step(rig, Unit.GRASP)
    assert sent.count(True) == (1 if unit is Unit.GRASP else 2)


def test_a_person_is_told_when_a_policy_drives_with_no_force(tmp_path, install, capsys):
    with open_in_memory_rig(tmp_path, install) as rig:
        rollout([Session(rig)], ScriptedPolicy("DONE"))
    assert "max_force cannot stop it" in capsys.readouterr().err


def test_a_franka_hand_that_was_never_homed_fails_the_check_and_is_sent_nothing(fr3):
    fr3.board["unhomed"] = True
    failed = {f.name: f.detail for f in RigChecker(read_rig(fr3.file)).run() if not f.ok}
    assert "not been homed" in failed["arm: hand"]
    with connected(fr3) as rig, pytest.raises(Fault, match="not been homed"):
        execute_step(rig, Unit.RELEASE)
    assert not fr3.board["closed"]


@pytest.mark.parametrize("model", MODELS)
def test_each_model_of_piper_has_its_makers_geometry_and_points_down_when_ready(model):
    chain, rows = piper_chain((1, 8, 2), model), dict(enumerate(PLAIN)) | OTHER_ROWS[model]
    for joints in np.random.default_rng(0).uniform(chain.low, chain.high, (20, 6)):
        position, turn = np.zeros(3), Rotation.identity()
        for angle, (d, a, alpha, offset) in zip(np.degrees(joints), rows.values(), strict=True):
            turn *= Rotation.from_euler("x", alpha, degrees=True)
            position += turn.apply((a, 0, d))
            turn *= Rotation.from_euler("z", angle + offset, degrees=True)
        flange = np.block([[turn.as_matrix(), position[:, None]], [np.eye(4)[3]]])
        assert chain.frames(joints)[-1] == pytest.approx(chain.from_flange(flange), abs=1e-9)
    assert chain.frames(chain.ready)[-1, :3, :3] == pytest.approx(np.diag([1, -1, -1]), abs=1e-3)


def test_a_piper_of_another_model_is_refused_on_connecting(piper):
    text = piper.file.read_text()
    for model in ("piper-h", "piper-l", "piper-x"):
        piper.file.write_text(text.replace('"virtual"', f'"virtual"\nmodel = "{model}"'))
        findings = RigChecker(read_rig(piper.file)).run()
        assert any("reports its flange" in f.detail and not f.ok for f in findings)
    assert 0x155 not in piper.arm.heard


def test_a_pose_that_parts_from_ours_after_a_move_stops_the_arm_for_good(piper):
    with connected(piper) as rig:
        piper.arm.pose_error[0] = 0.002
        assert execute_step(rig, Unit.MV_LEFT)
        piper.arm.pose_error[0] = 0.004
        for attempt in (lambda: execute_step(rig, Unit.MV_LEFT), rig.recover):
            with pytest.raises(Fault, match=r"flange (3\.[89]|4\.\d) mm"):
                attempt()


def test_a_can_adapter_goes_by_its_serial_number_or_else_by_its_port(tmp_path, monkeypatch):
    def plug(channel, port, serial):
        (interface := tmp_path / "usb" / port / f"{port}:1.0").mkdir(parents=True)
        if serial:
            (interface.parent / "serial").write_text(f"{serial}\n")
        (tmp_path / "net" / channel).mkdir(parents=True)
        (tmp_path / "net" / channel / "device").symlink_to(interface)

    monkeypatch.setattr(can_adapter, "INTERFACES_DIR", tmp_path / "net")
    for number, serial in enumerate(("A1", "SAME", "SAME", "")):
        plug(f"can{number}", f"1-{number}", serial)
    first, *others, absent = (can_adapter.adapter_identity(f"can{i}") for i in range(5))
    assert (first, absent) == ("CAN adapter A1", None)
    assert [f"port 1-{i}:1.0" in other for i, other in enumerate(others, 1)] == [True] * 3
