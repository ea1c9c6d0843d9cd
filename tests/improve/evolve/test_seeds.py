"""Which seeds decide what in an evolution, with episodes whose results are given."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from showharness.improve.evolve import run
from showharness.improve.evolve.history import Proposal
from showharness.improve.evolve.sim_runner import EpisodeResult, SimRunner

DEVELOPMENT = [200_000, 200_001]


@pytest.fixture
def played(monkeypatch):
    """The seeds of each harness. The start always fails, and each proposal always succeeds."""
    seeds, numbers = {}, count(1)

    def play(runner, harness, starts):
        seeds.setdefault(harness.text, []).extend(start.seed for start in starts)
        return [EpisodeResult(start.seed, bool(harness.text), 1, 0, "", None) for start in starts]

    def propose(context):
        text = f"[[rules]]\ndo = {['MV_UP'] * next(numbers)}\n"
        return Proposal(parent=0, harness=text, hypothesis="Rise.", evidence=[])

    monkeypatch.setattr(SimRunner, "run", play)
    monkeypatch.setattr(run, "make_proposer", lambda *_: SimpleNamespace(propose=propose))
    return seeds


def test_development_confirmation_and_the_test_share_no_seed(evolve, played):
    summary = evolve("--rounds", 1)
    assert summary["candidates"][1]["confirmation"]["pairs"] == 9
    start, winner = played.values()
    assert start == winner
    assert (winner[:2], winner[-3:]) == (DEVELOPMENT, [210_000, 210_001, 210_002])
    assert len(set(winner)) == len(winner) == 2 + 9 + 3


def test_each_candidate_is_confirmed_on_seeds_that_no_other_has_met(evolve, played, monkeypatch):
    def lucky(runner, harness, starts, play=SimRunner.run):
        results = play(runner, harness, starts)
        return [replace(r, success=r.success and r.seed in DEVELOPMENT) for r in results]

    monkeypatch.setattr(SimRunner, "run", lucky)
    summary = evolve("--rounds", 2)
    assert [c["verdict"] for c in summary["candidates"]] == ["start", "unconfirmed", "unconfirmed"]
    assert summary["result"]["champion"] == 0
    _, first, second = played.values()
    assert (len(first), sorted({*first} & {*second})) == (5, DEVELOPMENT)
