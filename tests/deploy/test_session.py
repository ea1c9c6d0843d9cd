import signal

import numpy as np
import pyarrow.parquet as pq
import pytest

from showharness import Decision, ShowHarnessError, Unit
from showharness.data import journal
from showharness.data.episodes import read_episodes
from showharness.deploy.policies.scripted import RandomPolicy, ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig


@pytest.fixture
def dual():
    with open_rig("sim-piper-dual", "handover") as rig:
        yield rig


@pytest.mark.slow
@pytest.mark.parametrize(
    "action", [(), (Unit.MV_UP,), ("MV_UP", "JUMP"), (Unit.DONE, Unit.MV_UP), (Unit.MV_UP,) * 3]
)
def test_an_illegal_action_moves_nothing(action, dual):
    session = Session(dual)
    before = session.observe().arm_states
    with pytest.raises(ShowHarnessError, match="not an action"):
        session.step(Decision(action))
    assert session.observe().arm_states == before


def test_if_one_arm_is_refused_neither_moves(dual):
    session = Session(dual)
    while session.step(Decision((Unit.MV_RIGHT, Unit.STILL))).result == "ok":
        pass
    before = session.observe().arm_states
    assert session.step(Decision((Unit.MV_RIGHT, Unit.MV_UP))).result == "refused"
    assert session.observe().arm_states == before


def test_a_failing_policy_leaves_its_steps_saved_and_adds_no_done(franka, tmp_path):
    class FailsOnThirdStep:
        def decide(self, batch):
            if len(batch[0].past) == 2:
                raise RuntimeError("dead")
            return [Decision((Unit.MV_UP,))]

    with pytest.raises(RuntimeError, match="dead"):
        rollout([Session(franka, out=tmp_path)], FailsOnThirdStep())
    (episode,) = read_episodes(tmp_path)
    assert [step.action for step in episode.steps()] == [(Unit.MV_UP,)] * 2
    assert episode.header.outcome.end_reason == "interrupted"


def test_an_interrupted_move_is_held_and_recorded(franka, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    session = Session(franka, out=tmp_path)
    (interpreter,) = franka.interpreters
    start = interpreter.setpoint.position
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(franka.simulator.world, "advance", interrupt)
        rollout([session], ReplayPolicy([(Unit.MV_UP,)]))
    franka.simulator.world.advance()
    assert np.allclose(interpreter.arm.state().pose[:3], start, atol=1e-4)
    assert [step.move.result for step in read_episodes(tmp_path)[0].steps()] == ["interrupted"]


@pytest.mark.slow
def test_a_batch_runs_as_its_episodes_do_alone(franka):
    with open_rig("sim-franka", "lift") as other:
        together = [Session(franka, 1), Session(other, 2)]
        rollout(together, RandomPolicy(franka))
    for session in together:
        alone = Session(franka, session.seed)
        rollout([alone], RandomPolicy(franka))
        assert alone.past == session.past
    assert together[0].past != together[1].past


def test_ctrl_c_waits_for_a_step_to_be_written(franka, tmp_path, monkeypatch):
    def to_row(*arguments, real=journal.to_row):
        signal.raise_signal(signal.SIGTERM)
        return real(*arguments)

    monkeypatch.setattr(journal, "to_row", to_row)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rollout([Session(franka, out=tmp_path)], ReplayPolicy([(Unit.MV_UP,)]))
    signal.signal(signal.SIGTERM, handler)
    assert [step.move.result for step in read_episodes(tmp_path)[0].steps()] == ["ok"]


def test_a_save_that_failed_can_be_repeated_and_keeps_its_outcome(franka, tmp_path, monkeypatch):
    session = Session(franka, out=tmp_path)
    session.step(Decision((Unit.DONE,)))
    with pytest.raises(ShowHarnessError, match="Unknown end reason"):
        session.finish("finished")
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(pq, "ParquetWriter")
        session.finish("done", success=True)
    session.finish("interrupted")
    assert read_episodes(tmp_path)[0].header.outcome.success


def test_a_policy_that_keeps_pushing_at_a_limit_is_stopped(franka):
    session = Session(franka)
    assert rollout([session], ReplayPolicy([(Unit.MV_UP,)] * 50))[0].end_reason == "refused"
    assert [move.result for move in session.past[-6:]] == ["ok", *["refused"] * 5]
