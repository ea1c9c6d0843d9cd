import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.hosted import prompt_text, reply_in_turn
from stand_ins.reviewer import FAULTS, FaultyExpert
from tiny_models import FIXTURES

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies.scripted import ReplayPolicy
from showharness.gumi.settings import RecordSettings
from showharness.harness.reviewer.memory import (
    MAX_EXAMPLES,
    ReviewerMemory,
    StageRecord,
    TaskExperience,
)
from showharness.harness.reviewer.schedule import ChunkEnd, ReviewSchedule, review_interval
from showharness.interpreters.rig import open_rig

TABLE = "[reviewer]\nmodel = 'openai:big'\n"


def verdict(outcome="ok", *correction):
    return {"stage": " Reach ", "outcome": outcome, "correction": [[u] for u in correction]}


def reasons(server):
    return [re.search(r"because of (.*)\.", prompt_text(request))[1] for request in server.requests]


def remembered(folder):
    (experience,) = ReviewerMemory.read(folder / "reviewer-memory.json").kinds.values()
    return experience


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_review_mends_a_fault_that_fails_alone(fault, server, play):
    with open_rig("sim-franka", "pick-place") as rig:
        rig.cameras.clear()
        for text in ("", TABLE):
            rig.reset(1)
            server.answer = (executor := FaultyExpert(rig, 1, 1, [fault])).review
            assert play(rig, text, executor, seed=1)[0].success == bool(text)


@pytest.mark.slow
def test_reviews_thin_out_with_experience_and_return_in_another_scene(server, franka, play):
    server.answer = reply_in_turn(verdict())
    counts = [play(franka, TABLE + "chunk = 1", seed=seed)[2].reviews for seed in range(4)]
    assert counts[-1] < counts[0] / 2
    with open_rig("sim-franka", "lift", shift="background") as rig:
        server.requests.clear()
        play(rig, TABLE + "chunk = 1", seed=2)
    assert reasons(server)[0] == "an unknown context"


@pytest.mark.parametrize(
    ("now", "stage", "steps", "settings", "why"),
    [
        (0.0, "a", 3, {}, ""),
        (0.5, "a", 3, {}, "an unknown context"),
        (0.1, "a", 3, {}, "a remembered error"),
        (1.0, "a", 3, {}, "a change of stage"),
        (0.0, "a", 24, {}, "the step limit"),
        (1.0, "b", 3, {}, "the interval"),
        (0.0, "a", 3, {"audit": 1}, "a random audit"),
    ],
)
def test_what_forces_a_review(now, stage, steps, settings, why):
    trusted = StageRecord(examples=[[0]], successes=100, streak=100)
    past = TaskExperience(stages={"a": trusted, "b": StageRecord(examples=[[1]])}, errors=[[0.1]])
    assert (
        ChunkEnd("", [now], stage, steps).review_reason(
            ReviewSchedule(**{"audit": 0} | settings), past
        )
        == why
    )


@pytest.mark.slow
@given(st.lists(st.booleans(), max_size=300))
def test_a_success_never_shortens_the_interval_and_an_error_ends_it(outcomes):
    past = TaskExperience()
    for number, ok in enumerate([True] * MAX_EXAMPLES + outcomes):
        before = review_interval(past.stages.get("a"))
        past.add_review("a", [number], ok)
        assert (
            review_interval(past.stages["a"]) >= before
            if ok
            else review_interval(past.stages["a"]) == 1
        )
    assert len(past.stages["a"].examples) == MAX_EXAMPLES


def test_repairs_then_the_waypoint_then_a_halt(server, franka, play, tmp_path):
    server.answer = reply_in_turn(verdict(), verdict("error", "MV_UP"))
    outcome, moves, _ = play(
        franka, TABLE + "chunk = 1\nrepairs = 1", ReplayPolicy([(Unit.MV_LEFT,)] * 50)
    )
    said = " ".join(move.executed[0][3:] for move in moves)
    assert said == "LEFT LEFT UP LEFT RIGHT RIGHT DOWN LEFT UP LEFT"
    assert (outcome.end_reason, reasons(server)[2:]) == ("halted", ["a recovery"] * 3)
    stage = remembered(tmp_path).stages["reach"]
    assert (stage.successes, stage.failures) == (1, 1)


def test_a_correction_ends_at_a_refused_step(server, franka, play):
    server.answer = reply_in_turn(verdict("error", *["MV_DOWN"] * 5, "GRASP"), verdict())
    down = ReplayPolicy([(Unit.MV_DOWN,)] * 4)
    _, moves, _ = play(franka, TABLE + "chunk = 4", down, max_steps=10)
    assert [move.result for move in moves].count("refused") == 1
    assert all(move.executed != (Unit.GRASP,) for move in moves)


def test_a_key_ends_the_wait_for_a_model(server, tmp_path):
    server.answer = lambda _: (server.closed.wait(), "MV_UP")[1]
    with RecordSettings("sim-franka", "lift", tmp_path, policy="openai:big").open() as arbiter:
        arbiter.toggle_policy()
        arbiter.advance(overruled=lambda: True)
        session = arbiter.recording.session
        halt = arbiter._harnessed.usage_of(session).halt
        assert (halt, session.steps) == ("A key press cancelled the request.", 0)


def test_only_a_verified_success_ends_a_recovery(server, franka, play):
    server.answer = reply_in_turn(verdict("error"), verdict("unsure"), verdict())
    play(franka, TABLE, max_steps=14)
    assert reasons(server)[1:3] == ["a recovery"] * 2
    assert reasons(server)[3] != "a recovery"


def test_an_alert_does_not_wait_for_the_chunks_end(server, franka, play):
    server.answer = reply_in_turn(verdict())
    play(franka, TABLE, ReplayPolicy([(Unit.GRASP,)]), max_steps=2)
    assert reasons(server) == ["an alert"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "bad", [verdict("ok", "MV_UP"), verdict("error", "DONE"), verdict("error", *["MV_UP"] * 7)]
)
def test_an_unsound_verdict_moves_nothing(bad, server, franka, play):
    server.answer = reply_in_turn(bad)
    outcome, moves, _ = play(franka, TABLE)
    assert (outcome.end_reason, len(moves)) == ("halted", 2)


def test_the_person_at_gumi_approves_by_handing_back_or_corrects(harness, tmp_path):
    def hand_back():
        arbiter.toggle_policy()
        while arbiter.driver == "policy":
            arbiter.advance(overruled=lambda: False)
        return arbiter.recording.session.steps, arbiter.recording.message.text

    file = harness("[reviewer]")
    how = {"policy": "expert", "harness": file}
    with RecordSettings("sim-franka", "lift", tmp_path / "data", **how).open() as arbiter:
        assert hand_back()[0] == 2
        assert hand_back()[0] == 4
        arbiter.press((Unit.MV_UP,))
        assert remembered(tmp_path).errors
        assert "a recovery" in hand_back()[1]
    stage = remembered(tmp_path).stages["empty"]
    assert (stage.successes, stage.failures) == (1, 1)
    assert read_episodes(tmp_path / "data")[0].steps()[4].source == "intervention"


def test_a_version_1_memory_opens_whole():
    path = FIXTURES / "reviewer-memory-v1.json"
    assert ReviewerMemory.read(path).model_dump_json() + "\n" == path.read_text()


def test_a_damaged_memory_is_left_as_it_is(harness, refusal, tmp_path):
    (tmp_path / "reviewer-memory.json").write_text("{")
    run = "run --rig sim-franka --task lift --policy expert --harness"
    assert "Delete it" in refusal(run, harness(TABLE))
