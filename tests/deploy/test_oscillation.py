from dataclasses import replace

import pytest
from stand_ins.scripted_policy import ScriptedPolicy

from showharness import ArmState, Decision, Move, Observation, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies.oscillation import OscillationBreaker
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session


@pytest.mark.parametrize(
    ("past", "scores", "expected"),
    [
        ("MV_UP MV_DOWN MV_UP MV_DOWN", {"MV_UP": 0.6, "MV_FWD": 0.25, "GRASP": 0.15}, "MV_FWD"),
        ("GRASP RELEASE GRASP RELEASE", {"GRASP": 0.6, "MV_FWD": 0.4}, "MV_FWD"),
        ("GRASP MV_UP RELEASE MV_DOWN " * 2, {"GRASP": 0.9, "MV_FWD": 0.1}, "MV_FWD"),
        ("RELEASE RELEASE", {"RELEASE": 0.9, "MV_FWD": 0.1}, "MV_FWD"),
        (
            "MV_FWD MV_BACK" + " GRASP RELEASE" * 2,
            {"GRASP": 0.6, "MV_FWD": 0.3, "MV_UP": 0.1},
            "MV_UP",
        ),
        ("MV_UP MV_DOWN MV_UP MV_DOWN GRASP", {"MV_UP": 0.6, "MV_FWD": 0.4}, "MV_UP"),
        ("MV_UP MV_DOWN MV_UP MV_DOWN RT_YAW_CW", {"MV_UP": 0.6, "MV_FWD": 0.4}, "MV_UP"),
        ("MV_UP MV_DOWN MV_UP MV_DOWN", {"MV_UP": 0.999, "MV_FWD": 0.001}, "MV_UP"),
        ("MV_UP MV_DOWN MV_UP MV_DOWN", {"MV_UP": 0.6, "DONE": 0.4}, "MV_UP"),
        ("MV_UP MV_DOWN", {"MV_UP": 0.6, "MV_FWD": 0.4}, "MV_UP"),
        ("MV_UP MV_LEFT MV_UP MV_LEFT", {"MV_UP": 0.6, "MV_FWD": 0.4}, "MV_UP"),
        ("STILL STILL STILL STILL", {"STILL": 0.6, "MV_FWD": 0.4}, "STILL"),
    ],
)
def test_only_a_dithering_model_takes_a_plausible_second_choice(past, scores, expected):
    class Model:
        def decide(self, batch):
            chances = {Unit(name): p for name, p in scores.items()}
            return [Decision((next(iter(chances)),), probabilities=(chances,))]

    moves = tuple(Move((Unit(name),), 0.02, 0.26, "ok") for name in past.split())
    (decision,) = OscillationBreaker(Model()).decide([Observation("", "", {}, (), moves)])
    assert decision.action == (expected,)


@pytest.mark.parametrize("second", ["RELEASE", "GRASP", "MV_DOWN", "RT_ROLL_LEFT", "RT_PITCH_FWD"])
def test_it_never_works_the_gripper_or_lowers_the_fingers(second):
    model = ScriptedPolicy("MV_LEFT", scores=({Unit.MV_LEFT: 0.6, Unit(second): 0.4},))
    moves = tuple(Move((unit,), 0.02, 0.26, "ok") for unit in (Unit.MV_LEFT, Unit.MV_RIGHT) * 2)
    (decision,) = OscillationBreaker(model).decide([Observation("", "", {}, (), moves)])
    assert (decision.action, decision.source) == (("MV_LEFT",), "policy")


def test_the_episode_says_which_step_was_an_override_and_of_what(franka, tmp_path):
    model = ScriptedPolicy("MV_LEFT", "MV_RIGHT", scores=({Unit.MV_LEFT: 0.6, Unit.MV_UP: 0.4},))
    rollout([Session(franka, out=tmp_path)], OscillationBreaker(model), max_steps=5)
    *own, last = read_episodes(tmp_path)[0].steps(pictures=False)
    assert {(step.source, step.move.reason) for step in own} == {("policy", "")}
    assert (last.move.executed, last.source) == (("MV_UP",), "plugin")
    assert last.move.reason == "overrides the model's MV_LEFT"


def test_two_arms_are_in_a_loop_only_if_neither_gets_anywhere():
    chances = {Unit.MV_UP: 0.6, Unit.MV_FWD: 0.4}, {Unit.STILL: 0.6, Unit.MV_FWD: 0.4}
    model = ScriptedPolicy("MV_UP STILL", scores=chances)
    for other, expected in ((Unit.STILL, "MV_FWD"), (Unit.MV_LEFT, "MV_UP")):
        moves = tuple(Move((unit, other), 0.02, 0.26, "ok") for unit in (Unit.MV_UP, Unit.MV_DOWN))
        (decision,) = OscillationBreaker(model).decide([Observation("", "", {}, (), moves * 2)])
        assert decision.action == (expected, "STILL")


def moves_of(keys, arms=1):
    units = {"u": Unit.MV_UP, "d": Unit.MV_DOWN}
    return tuple(Move((units[key],) * arms, 0.02, 0.26, "ok") for key in keys)


def choice_for(observation, arms=1):
    model = ScriptedPolicy(
        "MV_DOWN " * arms, scores=({Unit.MV_DOWN: 0.9, Unit.MV_FWD: 0.1},) * arms
    )
    return " ".join(OscillationBreaker(model).decide([observation])[0].action)


def test_a_planner_may_ask_for_a_third_press():
    seen = Observation("", "", {}, (), moves_of("dduudduu"))
    assert (choice_for(seen), choice_for(replace(seen, subtask="press"))) == ("MV_FWD", "MV_DOWN")
    assert choice_for(replace(seen, subtask="press", past=moves_of("dudu"))) == "MV_FWD"


def test_a_refused_replacement_is_not_repeated_at_once():
    past = (*moves_of("dudu"), Move((Unit.STILL,), 0.02, 0.26, "refused"))
    assert choice_for(Observation("", "", {}, (), past)) == "MV_DOWN"


@pytest.mark.parametrize(("holding", "expected"), [(False, "MV_FWD"), (True, "MV_DOWN")])
def test_one_arm_is_overridden_and_none_if_both_hold_something(holding, expected):
    arm = ArmState((0, 0, 0.1, 1, 0, 0, 0), (), 0.03, holding)
    seen = Observation("", "", {}, (arm, arm), moves_of("dudu", arms=2))
    assert choice_for(seen, arms=2) == f"{expected} MV_DOWN"
