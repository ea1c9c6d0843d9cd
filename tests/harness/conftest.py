"""Fixtures for the tests of harnesses and their plugins."""

from dataclasses import replace

import pytest
from stand_ins.hosted import serve_chat_api

from showharness.deploy.hosted import retries
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """The stand-in for a hosted model. Every test here has it, so none can reach a real one."""
    monkeypatch.setattr(retries, "BACK_OFF_S", 0.001)
    with serve_chat_api() as chat_server:
        yield chat_server


@pytest.fixture
def harness(tmp_path):
    """A function that writes TOML text to a harness file, and returns the file's path."""

    def write(text):
        path = tmp_path / "harness.toml"
        path.write_text(text)
        return path

    return write


@pytest.fixture
def play(harness):
    """A function that runs one episode, with a harness that is given as TOML text.

    The policy is `policy` if that is given, and otherwise the one called `name`. The function
    returns the episode's outcome, its moves, and what the harness used in it.
    """

    def run(rig, text, policy=None, name="expert", seed=0, max_steps=None, out=None):
        loaded = load_policy(name, rig, harness=harness(text))
        session = Session(rig, seed, out=out)
        harnessed = replace(loaded, policy=policy or loaded.policy).driving([session])
        (outcome,) = rollout([session], harnessed, max_steps)
        return outcome, session.past, harnessed.usage_of(session)

    return run
