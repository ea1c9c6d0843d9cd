"""A script has the safeguards that the commands have."""

import os
import pty
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from stand_ins.in_memory_rig import InMemoryCamera, open_in_memory_rig
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import Decision, Fault, Unit
from showharness.deploy import safeguards
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.deploy.supervision import stop_key_listener

UP = Decision((Unit.MV_UP,))


@pytest.fixture
def rig(tmp_path, install):
    with open_in_memory_rig(tmp_path, install) as rig:
        yield rig


@pytest.fixture
def moves(rig):
    return rig.arms["arm"].driver.moves


@pytest.fixture
def wait(monkeypatch):
    """Lets so many seconds pass at once."""
    waited = []
    monkeypatch.setattr(safeguards, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    return waited.append


@pytest.fixture
def hanging():
    """Makes a policy that does something, and then thinks until the test is over."""
    over = threading.Event()
    yield lambda first: SimpleNamespace(decide=lambda _: (first(), over.wait(5), [UP])[-1])
    over.set()


@pytest.mark.parametrize("thread", ["main", "other"])
def test_the_stop_key_ends_a_rollout(thread, rig, moves, hanging, monkeypatch):
    keyboard, line = pty.openpty()
    with os.fdopen(line) as stdin, os.fdopen(keyboard, "wb", 0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(os, "tcgetpgrp", lambda _: os.getpgrp())
        arguments = [Session(rig)], hanging(lambda: keys.write(b" ")), 1
        with pytest.raises(Fault, match="stop key"), ThreadPoolExecutor() as pool:
            rollout(*arguments) if thread == "main" else pool.submit(rollout, *arguments).result()
    assert moves == []


def test_inside_a_command_it_does_not_listen_twice(rig, capsys):
    with stop_key_listener(rig):
        rollout([Session(rig)], ScriptedPolicy("DONE"))
    assert capsys.readouterr().err.count("To stop the arm") == 1
    rollout([Session(rig)], ScriptedPolicy("DONE"))
    assert capsys.readouterr().err.count("To stop the arm") == 1


def test_a_rollout_gives_up_on_a_plain_policy_that_hangs(rig, moves, hanging, monkeypatch):
    monkeypatch.setattr(safeguards, "DEFAULT_TIMEOUT_S", 0.1)
    returned = []

    def decide(batch):
        returned.append(hanging(list).decide(batch))
        return [UP]

    with pytest.raises(Fault, match=r"no decision within 0\.1 s"):
        rollout([session := Session(rig)], SimpleNamespace(decide=decide), 1)
    assert (returned, moves, session.outcome.end_reason) == ([], [], "interrupted")


def test_a_users_loop_executes_no_decision_on_a_stale_observation(rig, moves, wait):
    (session := Session(rig)).observe()
    wait(20)
    session.step(UP)
    wait(12)
    for _ in range(2):
        with pytest.raises(Fault, match="no decision within 30 s"):
            session.step(UP)
    assert len(moves) == 1
    session.step(Decision(UP.action, "human"))
    load_policy(ScriptedPolicy("MV_UP"), rig, timeout=60).driving([session])
    session.step(UP)
    wait(61)
    session.observe()
    session.step(UP)
    assert len(moves) == 4


def test_a_person_who_confirms_a_unit_may_take_their_time(rig, moves, wait):
    person = SimpleNamespace(choose=lambda *_: wait(60) or "y")
    rollout([Session(rig)], ScriptedPolicy("MV_UP"), 1, operator=person)
    assert len(moves) == 1


def test_a_camera_that_fails_while_the_policy_thinks_stops_its_step(rig, moves, monkeypatch):
    (session := Session(rig)).observe()
    monkeypatch.setattr(InMemoryCamera, "grab", lambda _: 1 / 0)
    with pytest.raises(Fault, match="scene failed"):
        while True:
            rig.cameras["scene"].read()
    with pytest.raises(Fault, match="scene failed"):
        session.step(UP)
    assert moves == []
