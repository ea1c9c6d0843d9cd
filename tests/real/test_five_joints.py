"""An SO-101, which cannot tilt its hand out of the plane of its arm."""

import math
from contextlib import ExitStack

import numpy as np
import pytest
from stand_ins.arm_shapes import ROLL_UNITS, SO101, write_shaped_rig
from stand_ins.in_memory_rig import ScriptedOperator

from showharness import Decision, Unit
from showharness.deploy.session import Session
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.homing import finish_homing, next_homing_action
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import open_rig, read_rig
from showharness.interpreters.setup.calibrate import open_calibration_rig
from showharness.interpreters.setup.jog import prepare_joggers
from showharness.units import ROTATIONS, TRANSLATIONS

TICK = 2 * math.pi / 4096
BOX = Workspace((0.08, -0.2, 0), (0.4, 0.2, 0.19))


@pytest.fixture
def so101(tmp_path, install):
    """Returns its rig file and its machine. At home, the fingers tilt by `tilt` radians."""

    def build(tilt=TICK, limits="", **calibrated):
        home = tuple((SO101.ready - (0, 0, 0, tilt, 0)).tolist())
        calibrated |= {"home": home, "workspace": BOX, "table_z": -0.03}
        file, machine = write_shaped_rig(tmp_path, install, "so101", None, limits, **calibrated)
        machine.tick, machine.impossible_units = TICK, ROLL_UNITS
        return file, machine

    return build


@pytest.fixture
def start(so101):
    with ExitStack() as stack:

        def session(dry_run=False, **options):
            file = so101(**options)[0]
            return Session(stack.enter_context(open_rig(file, "Try", dry_run=dry_run)))

        yield session


def step(session, unit):
    return session.step(Decision((unit,)))


def measured(session):
    return Setpoint.from_state(session.rig.interpreters[0].arm.state())


def tilt_degrees(pose):
    return math.degrees(math.acos(min(1, -pose.matrix[2, 2])))


@pytest.mark.slow
@pytest.mark.parametrize("tilt", [TICK, 0.5])
def test_a_tilted_hand_moves_sideways_exactly_and_comes_back_as_it_was(tilt, start):
    session = start(tilt=tilt)
    before = measured(session)
    assert [step(session, Unit.MV_LEFT).result for _ in range(5)] == ["ok"] * 5
    assert measured(session).position - before.position == pytest.approx([0, 0.1, 0], abs=0.001)
    assert [step(session, Unit.MV_RIGHT).result for _ in range(5)] == ["ok"] * 5
    assert before.distance_to(measured(session)) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heading", "impossible", "dry_run"),
    [(0.0, "RT_ROLL", True), (0.7, "RT_ROLL", False), (-math.pi / 2, "RT_PITCH", False)],
)
def test_the_impossible_turns_are_refused_as_the_camera_names_them(
    heading, impossible, dry_run, start
):
    session = start(dry_run, heading=heading)
    for unit in ROTATIONS:
        before, move = measured(session), step(session, unit)
        turned = before.distance_to(measured(session))[1]
        if unit.startswith(impossible):
            assert (move.result, turned) == ("refused", 0)
            assert "5 joints cannot make this unit" in move.reason
        else:
            assert (move.result, turned > 0.15) == ("ok", True)
            assert session.undo()


def test_the_tilt_that_a_high_hand_cannot_help_is_held_to_the_limit(start):
    """Joint 4 is at the end of its range once the fingers point down from 8 cm above the base."""
    session = start(limits="max_tilt_degrees = 10")
    while (move := step(session, Unit.MV_UP)).result == "ok":
        assert tilt_degrees(measured(session)) < 10.2
    assert "max_tilt_degrees" in move.reason
    assert tilt_degrees(measured(session)) > 2
    assert step(session, Unit.RT_PITCH_FWD).reason.endswith("(max_tilt_degrees)")
    assert "cannot make this turn from here" in step(session, Unit.RT_PITCH_BACK).reason


@pytest.mark.slow
@pytest.mark.parametrize("heading", [0.0, 0.7])
def test_random_units_keep_to_the_limits_and_undo_and_homing_take_them_back(heading, start):
    session, rng, size = start(heading=heading), np.random.default_rng(0), StepSize()
    rig, units = session.rig, (*TRANSLATIONS, *ROTATIONS)
    for _ in range(2):
        for index in rng.integers(len(units), size=40):
            before, move = measured(session), step(session, units[index])
            assert move.result in ("ok", "refused")
            assert not rig.interpreters[0].envelope.find_violation(measured(session), by=0.001)
            if move.result == "ok" and rng.random() < 0.2:
                assert session.undo()
                assert np.less(before.distance_to(measured(session)), 0.003).all()
        while action := next_homing_action(rig, size):
            assert session.step_unrecorded(Decision(action)).reason == ""
        assert finish_homing(rig, size)
        assert rig.is_at_home()


def test_calibration_steers_it_and_says_which_key_it_cannot_follow(so101, capsys):
    file, machine = so101()
    with open_calibration_rig(read_rig(file)) as bench:
        jog = prepare_joggers(bench, ScriptedOperator("aaq"))["arm"]
        before = jog.interpreter.setpoint.position
        jog.steer("Move.")
        assert jog.interpreter.setpoint.position - before == pytest.approx([0, 0.04, 0], abs=0.001)
    assert "Refused: an arm with 5 joints" in capsys.readouterr().err
    assert machine.commands.count("move") == 2


@pytest.mark.slow
def test_it_passes_rig_conform_with_a_tilted_home_and_a_turned_camera(so101, cli, answers):
    answers("y")
    assert cli("rig conform --rig", so101(0.1, heading=1.0)[0]) == "Every check passed.\n"


def test_rig_conform_asks_for_the_declaration_and_does_not_blame_home(so101, refusal, answers):
    file, machine = so101()
    machine.impossible_units = frozenset()
    answers("y")
    message = refusal("rig conform --rig", file)
    assert "RT_ROLL_LEFT: an arm with 5 joints" in message
    assert ("impossible_units" in message, "home" in message) == (True, False)
