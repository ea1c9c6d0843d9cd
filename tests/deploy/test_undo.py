import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from showharness import Decision, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.units import ROTATIONS, TRANSLATIONS


def take(session, *units):
    return [session.step(Decision((unit,), "human")).result for unit in units]


def gap(rig, setpoint):
    arm = rig.interpreters[0].arm.state()
    return np.linalg.norm(arm.pose[:3] - setpoint.position)


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from([*TRANSLATIONS, *ROTATIONS, Unit.GRASP, *["undo"] * 5, "drive"]),
        min_size=4,
        max_size=12,
    )
)
def test_the_file_holds_what_was_not_undone_with_the_history_seen_live(
    franka, tmp_path_factory, script
):
    data = tmp_path_factory.mktemp("undo")
    session, live = Session(franka, out=data), []
    for unit in [*script, Unit.DONE]:
        if unit == "drive":
            session.step_unrecorded(Decision((Unit.MV_UP,)))
        elif unit != "undo":
            live.append((unit, session.observe().past, franka.setpoints[0]))
            take(session, unit)
        elif live:
            _, past, setpoint = live.pop()
            if session.undo():
                assert (session.past, gap(franka, setpoint) < 0.002) == (past, True)
            else:
                assert session.past == ()
    session.finish("done")
    (episode,) = read_episodes(data)
    assert [(*s.action, s.observation.past) for s in episode.steps()] == [step[:2] for step in live]
    assert episode.table()["step"].to_pylist() == list(range(len(live)))


def test_undoing_a_refused_step_moves_nothing(franka):
    session = Session(franka)
    while take(session, Unit.MV_UP) == ["ok"]:
        pass
    top = franka.setpoints[0]
    assert session.undo()
    assert gap(franka, top) < 0.001


def test_a_drop_cannot_be_undone_so_the_history_restarts(franka):
    session = Session(franka)
    while not franka.succeeded():
        take(session, *franka.expert(StepSize()))
    take(session, Unit.RELEASE)
    assert (session.undo(), session.past) == (False, ())
    here = franka.setpoints[0]
    assert (session.undo(), gap(franka, here)) == (False, pytest.approx(0, abs=0.001))


def test_a_restored_snapshot_replays_identically(franka):
    session = Session(franka)
    take(session, Unit.MV_DOWN)
    restore, ends = franka.snapshot(), []
    for seed in (1, 2):
        take(session, *[Unit.MV_DOWN] * 5, Unit.GRASP)
        ends.append(franka.simulator.world.data.qpos.copy())
        franka.reset(seed)
        restore()
    assert np.array_equal(*ends)
