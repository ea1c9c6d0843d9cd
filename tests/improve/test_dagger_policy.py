"""Who drives in DAgger, step by step."""

import pytest
from stand_ins.scripted_policy import ScriptedPolicy, executed_units

from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.improve.dagger import DaggerPolicy
from showharness.interpreters.rig import open_rig


@pytest.fixture
def session(examples):
    with open_rig("blocks", "lift") as rig:
        yield Session(rig)


def test_a_policys_early_done_does_not_end_the_episode(session):
    (outcome,) = rollout([session], DaggerPolicy(ScriptedPolicy("DONE"), [session]))
    assert outcome.success


def test_a_policy_errs_for_four_steps_and_then_the_expert_drives_for_four(session):
    rollout([session], DaggerPolicy(ScriptedPolicy("STILL"), [session]), max_steps=13)
    own = [unit == "STILL" for unit in executed_units(session.past).split()]
    assert own == [True] * 4 + [False] * 4 + [True] * 4 + [False]
