"""Labels that are improved with what happened later in the episode."""

from types import SimpleNamespace

import numpy as np
import pytest

from showharness import ArmState, Move, Observation, Unit
from showharness.train.inputs.hindsight import look_back

KEYS = dict(zip("fblrud", Unit, strict=False)) | {
    "G": Unit.GRASP,  # takes hold of something
    "g": Unit.GRASP,  # closes on nothing
    "R": Unit.RELEASE,
    ".": Unit.DONE,
}


def steps_of(keys, source="human"):
    position, holding, steps = np.zeros(3), False, []
    for key in keys:
        unit, arm = KEYS[key], ArmState((*position, 1, 0, 0, 0), (), 0.04, holding)
        steps.append(step_of((unit,), (arm,), source))
        position = position + 0.02 * np.array(unit.translation or (0, 0, 0))
        holding = {"G": True, "R": False}.get(key, holding)
    return steps


def step_of(action, arms, source="human"):
    seen, move = Observation("", "", {}, arms), Move(action, 0.02, 0.26, "ok")
    return SimpleNamespace(observation=seen, action=action, move=move, source=source)


def labels_of(keys, succeeded=True, source="human"):
    names = {(unit,): key for key, unit in reversed(KEYS.items())}
    return [
        {names[action]: share for action, share in known.labels.items()}
        for known in look_back(steps_of(keys, source), succeeded)
    ]


def first_choices(keys):
    return "".join(max(labels, key=labels.get) for labels in labels_of(keys))


def test_the_other_axis_and_the_end_of_an_overshoot_get_a_share():
    labels = labels_of("llffdG.")
    assert labels[0] == pytest.approx({"l": 0.8, "f": 0.2})
    assert labels[2:] == [{key: 1} for key in "ffdG."]
    assert labels_of("lllrdG.")[2] == pytest.approx({"l": 0.6, "d": 0.4})


def test_a_descent_that_began_too_early_shares_its_label_with_the_later_correction():
    labels = labels_of("ddfdG.")
    assert labels[:2] == [pytest.approx({"d": 0.6, "f": 0.4})] * 2
    assert labels[2:] == [{key: 1} for key in "fdG."]
    assert labels_of("dfuddG.")[0] == {"d": 1}  # the arm rose again, so this was no approach


@pytest.mark.parametrize("keys", ["dGulrR.", "fb.", "dlrG."])
def test_an_overshoot_never_teaches_the_gripper_or_done(keys):
    assert labels_of(keys) == [{key: 1} for key in keys]


@pytest.mark.parametrize(
    ("recorded", "repaired"),
    [
        ("ddgRddGu.", "dddRddGu."),
        ("ddddgRfGu.", "dffffRfGu."),
        ("ddddgRuufddGu.", "dffuuRuufddGu."),
    ],
    ids=["too high", "too near", "no level move lower than the person's"],
)
def test_a_missed_grasp_teaches_the_way_to_the_grasp_that_held(recorded, repaired):
    assert first_choices(recorded) == repaired


def test_two_arms_that_miss_together_are_both_repaired():
    steps = [
        step_of(a.action + b.action, a.observation.arm_states + b.observation.arm_states)
        for a, b in zip(steps_of("dgRfG."), steps_of("dgRlG."), strict=True)
    ]
    assert look_back(steps, succeeded=True)[1].labels == {(Unit.MV_FWD, Unit.MV_LEFT): 1}


@pytest.mark.parametrize("source", ["intervention", "policy"])
def test_an_episode_in_which_a_policy_drove_keeps_its_labels(source):
    assert labels_of("llffdG.", source=source) == [{key: 1} for key in "llffdG."]


@pytest.mark.parametrize(
    "keys",
    ["lffffrdG.", "dgffRudG.", "dgRllllldG.", "dgRf."],
    ids=["a detour", "a push", "a grasp far away", "nothing is ever held"],
)
def test_what_may_be_on_purpose_stays_the_first_choice(keys):
    assert first_choices(keys) == keys.replace("g", "G")


def test_the_recorded_move_keeps_most_of_any_label_and_a_failure_keeps_all():
    rng = np.random.default_rng(0)
    for _ in range(50):
        keys = "".join(rng.choice(list("fblrud"), 12)) + "G."
        assert first_choices(keys) == keys
        assert [sum(labels.values()) for labels in labels_of(keys)] == pytest.approx([1] * 14)
        assert labels_of(keys, succeeded=False) == [{key: 1} for key in keys]
