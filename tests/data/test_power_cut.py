"""What has been synced when a call returns. A killed process cannot show it, as its writes last."""

import errno
import os
from unittest.mock import patch

import pytest

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only there is a folder synced")


def contents(path):
    return sorted(path.iterdir()) if path.is_dir() else path.read_bytes()


@pytest.fixture
def lasts(data, monkeypatch):
    """Whether a file, and its name, are now as they were when each was last synced."""
    synced = {}

    def sync(descriptor):
        inode = os.fstat(descriptor).st_ino
        for path in data.rglob("*"):
            if path.stat().st_ino == inode:
                synced[inode] = contents(path)

    def check(file):
        named = file in synced.get(file.parent.stat().st_ino, ())
        return named and synced.get(file.stat().st_ino) == file.read_bytes()

    monkeypatch.setattr(os, "fsync", sync)
    return check


@pytest.fixture
def session(examples, data, lasts):
    with open_rig("blocks", "lift") as rig:
        yield (session := Session(rig, out=data))
        session.finish("abandoned")


def test_a_step_and_an_undo_are_on_the_disk_when_they_return(session, data, lasts):
    for _ in range(2):
        session.step(Decision((Unit.MV_UP,)))
        (journal,) = data.glob(".journal/*.arrows")
        assert lasts(journal)
    session.undo()
    assert lasts(journal)


def test_an_episode_is_on_the_disk_when_it_has_been_saved(session, data, lasts):
    session.step(Decision((Unit.DONE,)))
    session.finish("done")
    assert lasts(read_episodes(data)[0].path)


def test_a_step_that_could_not_be_synced_does_not_take_the_place_of_the_next(session, data):
    session.step(Decision((Unit.MV_UP,)))
    full = patch.object(os, "fsync", side_effect=OSError(errno.ENOSPC, "No space left"))
    with full, pytest.raises(ShowHarnessError, match="No space left"):
        session.step(Decision((Unit.MV_LEFT,)))
    session.step(Decision((Unit.DONE,)))
    session.finish("done")
    assert [step.action for step in read_episodes(data)[0].steps()] == [("MV_UP",), ("DONE",)]
