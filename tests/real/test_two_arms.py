"""Where the other arm is, and which arm is which."""

import json
import shutil

import numpy as np
import pytest
from stand_ins.arm_shapes import ARMS_BY_ADDRESS, write_shaped_rig
from stand_ins.in_memory_rig import ScriptedOperator
from tiny_models import FIXTURES

from showharness import Decision, ShowHarnessError, Unit
from showharness.deploy.session import Session
from showharness.interpreters.conformance import Conformance
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.rig.calibration import CALIBRATION_FILE
from showharness.interpreters.setup.check import RigChecker
from showharness.interpreters.setup.jog import prepare_joggers

AWAY, REACH = np.radians([(90, 0, 0, 0, 0, 0), (0, 20, -30, 0, 0, 0)])
RUN = "run --task Try --policy random --yes --max-steps 1"
COMMANDS = (RUN, f"{RUN} --dry-run", "rig home", "rig park", "rig conform")


@pytest.fixture
def pair(tmp_path, install):
    """Two Pipers at home, facing each other. They park folded."""
    return write_shaped_rig(tmp_path, install, "piper", 0.8, table_z=-0.12, park=(0.0,) * 6)


def tool_gap(left, right):
    tools = (arm.chain.frames(arm.joints)[-1] @ (0, 0, 0.126, 1) for arm in (left, right))
    return 0.8 - sum(tool[0] for tool in tools)


def forward(session):
    return session.step_unrecorded(Decision((Unit.MV_FWD,)))


def failures(file):
    return " ".join(f.detail for f in RigChecker(read_rig(file)).run() if not f.ok)


@pytest.mark.parametrize("dry_run", [False, True])
def test_one_arm_keeps_away_from_where_the_other_is_now(dry_run, pair):
    file, left, right = pair
    home, right.joints = right.joints + REACH / 2, right.joints + AWAY
    with open_rig(file, "Try", "left", dry_run) as rig:
        session, right.joints = Session(rig), home  # it is carried there after the start
        moves = [forward(session) for _ in range(5)]
        assert "arm_distance" in moves[-1].reason
        assert (moves[0].result, tool_gap(left, right) > 0.12) == ("ok", True)
        right.joints = home + AWAY
        assert forward(session).result == "ok"
    assert (right.commands, bool(left.commands)) == ([], not dry_run)


def test_one_arm_is_refused_if_the_other_cannot_be_read_or_is_in_use(pair, refusal):
    file, left, _ = pair
    with open_rig(file, "Try", "right"):
        assert "Another showharness" in refusal("rig home --arm left --rig", file)
    del ARMS_BY_ADDRESS[str(file.parent / "right")]
    for command in COMMANDS:
        assert "read where the right arm is" in refusal(command, "--arm", "left", "--rig", file)
    assert "1 check(s) failed" in refusal("rig check --arm left --rig", file)
    assert not left.commands


def test_a_confirmed_step_is_not_made_if_the_other_arm_came_meanwhile(pair):
    file, left, right = pair
    near, right.joints = right.joints + REACH, right.joints + AWAY

    class Meddler(ScriptedOperator):
        def choose(self, question, keys):
            if "barred" in question:
                raise InterruptedError
            right.joints = near
            return "y"

    with open_rig(file, "Try", "left") as rig, pytest.raises(InterruptedError):
        prepare_joggers(rig, Meddler())["left"].walk(
            left.joints + np.radians([0, 3, -6, 0, 0, 0]), "there"
        )
    assert not left.commands


def test_the_conformance_suites_stop_does_not_rise_into_the_other_arm(pair):
    file, left, right = pair
    right.joints = np.radians([0, 125, -150, 0, 30, 0])  # its hand is over the left arm
    with open_rig(file, "Try", "left") as rig, pytest.raises(ShowHarnessError, match="arm_dist"):
        Conformance(rig).a_stop_holds_the_arm()
    assert not left.commands


@pytest.fixture
def known(pair):
    """Each has an identity, which its calibration has too."""
    file, left, right = pair
    for name, machine in (("left", left), ("right", right)):
        machine.identity = f"adapter {name[0]}"
        read_rig(file).update_calibration(name, identity=machine.identity)
    return pair


def trade_places(file):
    one, other = (str(file.parent / name) for name in ("left", "right"))
    ARMS_BY_ADDRESS[one], ARMS_BY_ADDRESS[other] = ARMS_BY_ADDRESS[other], ARMS_BY_ADDRESS[one]


@pytest.mark.slow
def test_arms_that_traded_places_fail_the_check_and_every_command(known, refusal):
    file, left, right = known
    assert not failures(file)
    trade_places(file)
    assert "traded places" in failures(file)
    for command in (*COMMANDS, "rig home --arm right", "rig calibrate --cameras"):
        assert "Exchange the two addresses" in refusal(command, "--rig", file)
    assert left.commands == right.commands == []


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["adapter new", None])
def test_a_new_adapter_is_used_once_a_person_has_identified_its_arm(identity, known, cli, answers):
    file, left, right = known
    before, left.identity = read_rig(file).read_calibration("left"), identity
    assert "rig calibrate --identify" in failures(file)
    answers("ylyr")
    cli("rig calibrate --identify --rig", file)
    assert not failures(file)
    assert read_rig(file).read_calibration("left") == before.model_copy(
        update={"identity": identity}
    )
    assert set(left.commands + right.commands) == {"grip"}


def test_a_version_1_pair_waits_until_a_person_has_said_which_is_which(known, refusal, answers):
    file, path = known[0], read_rig(known[0]).calibration_folder / CALIBRATION_FILE
    arms = json.loads(path.read_text())["arms"]
    for arm in arms.values():
        del arm["identity"], arm["model"]
    path.write_text(text := json.dumps({"version": 1, "arms": arms}))
    trade_places(file)
    assert "does not say which arm" in refusal("rig home --rig", file)
    for typed, message in (
        ("n", "you answered no"),
        ("yr", "traded places"),
        ("ylyn", "Another arm"),
    ):
        answers(typed)
        assert message in refusal("rig calibrate --identify --rig", file)
    assert path.read_text() == text


def test_calibration_remembers_each_identity_and_refuses_two_alike(known, refusal, answers):
    file, left, right = known
    trade_places(file)
    answers("\n")  # the park pose, and then nothing
    refusal("rig calibrate --again --rig", file)
    assert read_rig(file).read_calibration("left").identity == right.identity
    left.identity = right.identity
    assert "cannot be told apart" in refusal("rig calibrate --again --rig", file)


def test_a_calibration_of_another_model_is_not_used(tmp_path):
    """Version 1 knew only the plain Piper, and does not say which Franka it had."""
    file = tmp_path / "rig.toml"
    shutil.copytree(FIXTURES / "real-rig-v1.calibration", file.with_suffix(".calibration"))

    def stale(old="", new=""):
        file.write_text((FIXTURES / "real-rig-v1.toml").read_text().replace(old, new))
        return [
            gap.split("'")[0]
            for gap in read_rig(file).missing_calibration()
            if "other model" in gap
        ]

    assert stale("[arms.left]", '[arms.left]\nmodel = "piper-x"') == ["left"]
    assert stale('"panda"', '"fr3"') == stale() == []
    read_rig(file).update_calibration("right")
    assert stale('"panda"', '"fr3"') == ["right"]
