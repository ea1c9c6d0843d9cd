"""When a session must not move an arm or write a step, and what it writes when it does."""

import pytest

from showharness import Decision, Fault, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig

UP = Decision((Unit.MV_UP,), "human")
WALL_X = 0.03


@pytest.fixture
def rig(simulators):
    """Its tool starts 12 cm up, and goes on pressing on a wall ahead."""
    with open_rig("pushing", "lift") as opened:
        yield opened


def heights(data):
    (episode,) = read_episodes(data)
    return [round(100 * step.observation.arm_states[0].pose[2]) for step in episode.steps()]


def test_no_step_is_recorded_with_an_observation_from_before_the_last_move(rig, data):
    session = Session(rig, out=data)
    session.observe()
    session.step(UP)
    session.step(UP)
    session.observe()
    session.step_unrecorded(UP)
    session.step(UP)
    session.observe()
    session.undo()
    session.step(UP)
    session.finish("abandoned")
    assert heights(data) == [12, 14, 18]


@pytest.mark.parametrize("how", ["step", "step_unrecorded"])
def test_an_episode_that_has_ended_moves_no_arm(how, rig):
    (session := Session(rig)).finish("abandoned")
    with pytest.raises(ShowHarnessError, match="has ended"):
        getattr(session, how)(UP)
    assert rig.simulator.tool[2] == 0.12


def test_a_label_that_is_no_action_is_refused_before_the_arm_moves(rig):
    with pytest.raises(ShowHarnessError, match="not an action"):
        Session(rig).step(Decision((Unit.MV_UP,), label=(Unit.MV_UP, Unit.MV_UP)))
    assert rig.simulator.tool[2] == 0.12


def test_an_undo_on_a_stopped_rig_leaves_the_step_in_the_episode(rig, data):
    session = Session(rig, out=data)
    session.step(UP)
    session.stop()
    with pytest.raises(Fault, match="stop key"):
        session.undo()
    session.finish("abandoned")
    assert heights(data) == [12]


def test_an_arm_stops_pressing_when_its_policy_fails(rig):
    class FailsAtTheWall:
        def decide(self, batch):
            if len(batch[0].past) == 2:
                assert rig.setpoints[0].position[0] > WALL_X + 0.004
                raise RuntimeError("dead")
            return [Decision((Unit.MV_FWD,))]

    with pytest.raises(RuntimeError, match="dead"):
        rollout([Session(rig)], FailsAtTheWall())
    assert rig.setpoints[0].position[0] == pytest.approx(WALL_X)
