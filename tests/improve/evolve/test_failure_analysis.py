import pytest
from pydantic import TypeAdapter

from showharness import Decision, Unit
from showharness.deploy.evaluation.trial_recorder import TrialRecorder
from showharness.deploy.policies import load_policy
from showharness.deploy.policies.scripted import ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.improve.evolve.failure_analysis import FailureAnalyser
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.interpreters.rig.simulated import SimState


@pytest.mark.slow
@pytest.mark.parametrize(
    ("until", "planted", "late", "symptom", "motor"),
    [
        ("MV_DOWN", "GRASP", 0, "missed grasp", True),
        ("MV_DOWN", "DONE", 0, "early DONE", False),
        ("MV_DOWN", "MV_UP MV_DOWN " * 4, 7, "dithering", True),
        ("MV_DOWN", "MV_UP " * 12, None, "blocked", True),
        ("MV_DOWN", "MV_UP", None, "slow", True),
        ("MV_UP", "RELEASE", 0, "early release", False),
        ("DONE", "MV_LEFT", 0, "no DONE", False),
    ],
)
def test_the_failure_point_is_the_planted_fault(until, planted, late, symptom, motor, franka):
    """The expert drives `until` it wants a unit, and the fault shows `late` steps after."""
    franka.cameras.clear()
    session = Session(franka, recorders=[analyser := FailureAnalyser(franka, StepSize())])
    analyser.record_ground_truth()
    while (action := franka.expert(StepSize())) != (until,):
        session.step(Decision(action))
    at = session.steps
    for unit in planted.split():
        session.step(Decision((Unit(unit),)))
    found = analyser.find_failure()
    assert (found.symptom, "motor" in str(found)) == (symptom, motor)
    assert late is None or found.step == at + late
    assert len(found.past) == max(0, found.step - (8 if symptom == "dithering" else 2))


def test_a_stored_snapshot_replays_in_another_simulator():
    def driven(session, steps):
        for _ in range(steps):
            session.step(Decision(session.rig.expert(StepSize())))
        return session.rig.state()

    with open_rig("sim-franka", "press") as one, open_rig("sim-franka", "press") as other:
        one.cameras.clear(), other.cameras.clear()
        first, second, stored = Session(one, 1), Session(other, 2), TypeAdapter(SimState)
        other.restore(stored.validate_json(stored.dump_json(driven(first, 14))))
        then, again = driven(first, 6).simulator, driven(second, 6).simulator
    assert again["counts"] == then["counts"] != {"presses": 0, "down": False}
    assert again["physics"][:20] == pytest.approx(then["physics"][:20], abs=1e-6)


@pytest.mark.parametrize(
    ("task", "cause", "symptom"),
    [("fetch", "missed grasp", "missed grasp"), ("press", "out of steps", "slow")],
)
def test_an_empty_gripper_is_a_mistake_only_if_the_task_needs_a_grasp(task, cause, symptom):
    actions = [(Unit.GRASP,), (Unit.MV_DOWN,), (Unit.MV_LEFT,)]
    with open_rig("sim-franka", task) as rig:
        rig.cameras.clear()
        session = Session(rig, recorders=[analyser := FailureAnalyser(rig, StepSize())])
        analyser.record_ground_truth()
        loaded = load_policy(ReplayPolicy(actions), rig)
        policy = loaded.driving([session])
        recorder = TrialRecorder(session, loaded, policy)
        rollout([session], policy, len(actions))
    assert recorder.make_record("", "").trial.cause == cause
    assert analyser.find_failure().symptom == symptom
