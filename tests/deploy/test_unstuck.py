import pytest

from showharness import Decision, Move, Observation, Unit
from showharness.deploy.policies.unstuck import Unstuck


@pytest.mark.parametrize(
    ("past", "scores", "expected"),
    [
        ("MV_UP MV_DOWN MV_UP MV_DOWN", {"MV_UP": 0.6, "MV_FWD": 0.25, "GRASP": 0.15}, "MV_FWD"),
        ("GRASP RELEASE GRASP RELEASE", {"GRASP": 0.6, "MV_FWD": 0.4}, "MV_FWD"),
        ("MV_UP MV_DOWN MV_UP MV_DOWN", {"MV_UP": 0.95, "MV_FWD": 0.05}, "MV_UP"),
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
    (decision,) = Unstuck(Model()).decide([Observation("", "", {}, (), moves)])
    assert decision.action == (expected,)
