"""What falls just short of a task is no success. The experts alone never show that."""

from showharness import Decision, Unit
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig


def follow_expert(rig, until):
    """Stop where the expert would next take this unit."""
    rig.cameras.clear()
    session = Session(rig)
    while until not in (action := rig.expert(StepSize())):
        session.step(Decision(action))
    return session, action


def test_the_cube_is_lifted_only_5_cm_above_the_table(franka):
    session, grasp = follow_expert(franka, Unit.GRASP)
    session.step(Decision(grasp))
    verdicts = []
    for _ in range(3):
        session.step(Decision((Unit.MV_UP,)))
        verdicts.append(franka.succeeded())
    assert verdicts == [False, False, True]


def test_an_item_is_not_delivered_while_the_hand_holds_it():
    with open_rig("sim-franka", "stack") as rig:
        session, release = follow_expert(rig, Unit.RELEASE)
        for _ in range(4):
            session.step(Decision((Unit.MV_DOWN,), scale=0.25))
        assert (rig.simulator.task.is_delivered(), rig.succeeded()) == (True, False)
        session.step(Decision(release))
        assert rig.succeeded()


def test_the_bar_is_not_handed_over_while_both_hands_hold_it():
    with open_rig("sim-piper-dual", "handover") as rig:
        session, release = follow_expert(rig, Unit.RELEASE)
        assert not rig.succeeded()
        session.step(Decision(release))
        assert rig.succeeded()
