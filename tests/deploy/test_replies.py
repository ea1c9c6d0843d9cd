"""What the arm's machine takes from a server's reply."""

import pytest

from showharness import ArmState, Decision, Observation, Unit
from showharness.deploy.serving.wire import DecideReply

ARM = ArmState((0, 0, 0.1, 1, 0, 0, 0), (), 0.08, gripper_closed=False)
TWO_ARMS = [Observation("Lift.", "", {}, (ARM, ARM))]


def reply(*actions, **more):
    sound = {"probabilities": [{"STILL": 1}] * 2} | more
    decisions = [sound | {"action": action.split()} for action in actions]
    return DecideReply.model_validate({"decisions": decisions, "timing": {}})


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize(
    "actions",
    [["MV_UP"], ["MV_UP MV_UP MV_UP"], ["DONE MV_UP"], [], ["MV_UP STILL"] * 2],
    ids=str,
)
def test_anything_but_one_legal_action_for_each_observation_is_refused(actions, tuned):
    with pytest.raises(ValueError, match="not one legal unit"):
        reply(*actions).to_decisions(TWO_ARMS, tuned)


def test_a_tuned_models_server_cannot_lengthen_the_step():
    assert reply("MV_UP STILL", scale=2.5).to_decisions(TWO_ARMS, tuned=True) == [
        Decision((Unit.MV_UP, Unit.STILL), probabilities=({Unit.STILL: 1},) * 2, scale=1)
    ]
