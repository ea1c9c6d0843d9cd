from dataclasses import replace

import pytest
from stand_ins.hosted import serving

from showharness.deploy.hosted import retries
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every test here has it, so that none can reach another address."""
    monkeypatch.setattr(retries, "BACK_OFF_S", 0.001)
    with serving() as opened:
        yield opened


@pytest.fixture
def harness(tmp_path):
    def write(text):
        (path := tmp_path / "harness.toml").write_text(text)
        return path

    return write


@pytest.fixture
def play(harness):
    """An episode in a harness: its outcome, the moves and the account."""

    def run(rig, text, policy=None, name="expert", seed=0, max_steps=None, out=None):
        loaded = load_policy(name, rig, harness=harness(text))
        session = Session(rig, seed, out=out)
        driving = replace(loaded, policy=policy or loaded.policy).driving([session])
        (outcome,) = rollout([session], driving, max_steps)
        return outcome, session.past, driving.usage_of(session)

    return run
