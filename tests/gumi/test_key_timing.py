from hypothesis import given
from hypothesis import strategies as st

from showharness import Unit
from showharness.gumi.key_timing import KeyTimer
from showharness.gumi.keys import ActionKey

W, S, SPACE, J = (
    ActionKey(0, Unit.MV_FWD),
    ActionKey(0, Unit.MV_BACK),
    ActionKey(0, Unit.GRASP),
    ActionKey(1, Unit.MV_LEFT),
)


def play(arms, presses, until_ms=1000, move_ms=0):
    """Presses are (key, down, up) in milliseconds. Returns the steps, by the time they are due."""
    timer, steps, free_at = KeyTimer(arms, lambda _: True), [], 0
    for ms in range(until_ms):
        due = [timer.key_down(key, ms / 1000) for key, down, _ in presses if down == ms]
        due += [timer.key_up(key) for key, _, up in presses if up == ms]
        for action in filter(None, [*due, timer.tick(ms / 1000, ms >= free_at)]):
            steps.append((ms, " ".join(action)))
            free_at = ms + move_ms
    return steps


def actions(*arguments, **options):
    return [action for _, action in play(*arguments, **options)]


def test_a_tap_is_one_step_at_once():
    assert play(1, [(W, 610, 900)]) == [(610, "MV_FWD")]


def test_a_held_key_repeats_at_the_arms_pace_until_released():
    assert [ms for ms, _ in play(1, [(W, 0, 1700)], 3000, move_ms=500)] == [0, 500, 1000, 1500]


def test_the_gripper_does_not_repeat():
    assert actions(1, [(SPACE, 0, 900)]) == ["GRASP"]


def test_keys_within_80_ms_are_one_step_and_later_ones_are_two():
    assert play(2, [(W, 0, 50), (J, 79, 120)]) == [(79, "MV_FWD MV_LEFT")]
    assert actions(2, [(W, 0, 150), (J, 82, 200)]) == ["MV_FWD STILL", "STILL MV_LEFT"]
    assert actions(2, [(W, 0, 20), (S, 40, 60)]) == ["MV_FWD STILL", "MV_BACK STILL"]


def test_keys_held_together_repeat_together():
    assert set(actions(2, [(W, 0, 999), (J, 60, 999)])) == {"MV_FWD MV_LEFT"}
    assert actions(2, [(W, 0, 1500), (J, 600, 1500)], 1500)[-4:] == ["MV_FWD MV_LEFT"] * 4


def test_two_arms_keys_that_are_released_100_ms_apart_add_no_step_of_one_arm():
    for released in range(100, 900, 10):
        presses = [(W, 0, released), (J, 30, released + 100)]
        assert set(actions(2, presses, 1500)) == {"MV_FWD MV_LEFT"}
    assert actions(2, [(W, 0, 500), (J, 30, 1500)], 1500)[-1] == "STILL MV_LEFT"


def test_a_key_that_is_not_down_now_does_not_repeat():
    (timer := KeyTimer(1, lambda _: False)).key_down(W, 0)
    assert timer.tick(1, arm_is_idle=True) is None


def test_a_key_that_waited_for_the_other_arms_through_a_stall_is_dropped():
    (timer := KeyTimer(2, lambda _: False)).key_down(W, 0)
    assert timer.tick(5, arm_is_idle=True) is None


@given(st.lists(st.tuples(st.sampled_from([W, S, SPACE, J]), st.integers(21, 150)), max_size=12))
def test_each_tap_counts_exactly_once(taps):
    presses, now = [], 0
    for key, gap in taps:
        presses.append((key, now := now + gap, now + 20))
    steps = [action.split() for action in actions(2, presses, now + 1000)]
    for arm in range(2):
        done = [step[arm] for step in steps if step[arm] != "STILL"]
        assert done == [key.unit for key, _ in taps if key.arm == arm]
