"""A quick sample of what `benchmarks/tasks.py` measures on 100 seeds."""

import numpy as np
import pytest

from showharness import Decision, Unit
from showharness.deploy.policies.scripted import ExpertPolicy, RandomPolicy, ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.tasks.named_items import COLOUR_FAMILIES
from showharness.sim.tabletop.tasks.pick_place import HELD_OUT_ITEMS, ITEMS, RECEPTACLES

PAIRS = [
    ("sim-franka", "lift"),
    ("sim-piper", "lift"),
    ("sim-franka", "pick-place"),
    ("sim-piper", "pick-place"),
    ("sim-piper-dual", "handover"),
]
SEEDS = range(25)


@pytest.fixture(params=PAIRS, ids="/".join)
def rig(request):
    with open_rig(*request.param) as opened:
        opened.cameras.clear()  # no policy here looks
        yield opened


def play(rig, policy, seed, step_size=None):
    session = Session(rig, seed, step_size)
    return rollout([session], policy)[0].success, [move.executed for move in session.past]


@pytest.mark.slow
def test_the_expert_succeeds_and_policies_that_do_not_look_fail(rig):
    wins, scripts = zip(*(play(rig, ExpertPolicy(rig, StepSize()), s) for s in SEEDS), strict=True)
    assert np.mean(wins) >= 0.98
    assert play(rig, ReplayPolicy(scripts[3]), 3) == (True, scripts[3])
    assert np.mean([play(rig, ReplayPolicy(scripts[s - 1]), s)[0] for s in SEEDS]) < 0.15
    assert np.mean([play(rig, RandomPolicy(rig), s)[0] for s in SEEDS]) < 0.05


@pytest.mark.slow
def test_the_expert_recovers_from_random_units_at_any_stage(rig):
    units, expert = [unit for unit in Unit if unit is not Unit.DONE], ExpertPolicy(rig, StepSize())
    for seed in range(8):
        session, rng = Session(rig, seed), np.random.default_rng(seed)
        for _ in range(4 * seed):
            if (action := rig.expert(StepSize()))[0] is not Unit.DONE:
                session.step(Decision(action))
        for _ in range(15):
            picks = rng.integers(len(units), size=rig.setup.arms)
            session.step(Decision(tuple(units[i] for i in picks)))
        assert rollout([session], expert, len(session.past) + rig.max_steps)[0].success, seed


@pytest.mark.slow
@pytest.mark.parametrize("metres", [0.01, 0.03])
def test_the_expert_works_at_other_step_sizes(rig, metres):
    step = StepSize(metres)
    assert play(rig, ExpertPolicy(rig, step), 0, step)[0]


@pytest.mark.slow
def test_success_is_judged_only_at_done(franka):
    _, script = play(franka, ExpertPolicy(franka, StepSize()), 0)
    assert not play(franka, ReplayPolicy(script[:-1]), 0)[0]
    assert franka.succeeded()
    assert not play(franka, ReplayPolicy([*script[:-1], (Unit.RELEASE,), (Unit.DONE,)]), 0)[0]


@pytest.mark.slow
def test_pick_place_wants_the_named_item_in_the_named_receptacle():
    with open_rig("sim-franka", "pick-place") as rig:
        assert len({rig.reset(seed) for seed in range(40)}) == len(ITEMS) * len(RECEPTACLES)
        assert play(rig, ExpertPolicy(rig, StepSize()), 1)[0]
        named = rig.simulator.task.item, rig.simulator.task.receptacle
        assert all(prop.name in rig.simulator.task.instruction for prop in named)
        for rig.simulator.task.item in ITEMS:
            for rig.simulator.task.receptacle in RECEPTACLES:
                assert rig.succeeded() == (
                    (rig.simulator.task.item, rig.simulator.task.receptacle) == named
                )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["pick-place-unseen", "stack", "insert", "lift-stick-90"])
def test_the_experiments_tasks_can_be_done_but_not_blindly(task):
    for name, step in (("sim-franka", StepSize(0.01)), ("sim-piper", StepSize())):
        with open_rig(name, task) as rig:
            rig.cameras.clear()
            wins, scripts = zip(
                *(play(rig, ExpertPolicy(rig, step), s, step) for s in (0, 1)), strict=True
            )
            assert all(wins)
            assert not play(rig, ReplayPolicy(scripts[0]), 2, step)[0]


@pytest.mark.slow
def test_the_stick_cannot_be_lifted_without_turning():
    with open_rig("sim-franka", "lift-stick-90") as rig:
        won, script = play(rig, ExpertPolicy(rig, StepSize()), 0)
        assert won
        assert not play(
            rig, ReplayPolicy([action for action in script if not action[0].rotation]), 0
        )[0]


@pytest.mark.slow
def test_held_out_items_are_asked_for_only_in_the_unseen_task():
    for task, items in (("pick-place", ITEMS), ("pick-place-unseen", HELD_OUT_ITEMS)):
        with open_rig("sim-franka", task) as rig:
            assert {rig.reset(seed) and rig.simulator.task.item for seed in range(20)} == set(items)


def test_the_swapped_task_differs_only_in_what_is_asked():
    seen = []
    for task in ("pick-place", "pick-place-swapped"):
        with open_rig("sim-franka", task) as rig:
            seen.append((rig.reset(4), rig.simulator.task.item, rig.simulator.task.receptacle))
            seen.append(rig.cameras["scene"].read())
    assert all(one != other for one, other in zip(seen[0], seen[2], strict=True))
    assert np.array_equal(seen[1], seen[3])


@pytest.mark.slow
def test_the_new_items_are_named_in_turn_on_the_same_layout():
    seen = []
    for task in ("pick-place-new", "pick-place-new-swapped"):
        with open_rig("sim-franka", task) as rig:
            seen.append((rig.reset(4), rig.cameras["scene"].read()))
            assert play(rig, ExpertPolicy(rig, StepSize()), 4)[0]
    (first, picture), (second, other_picture) = seen
    assert np.array_equal(picture, other_picture)
    assert sorted(item.name in first for item in HELD_OUT_ITEMS) == [False, True]
    assert all((item.name in first) != (item.name in second) for item in HELD_OUT_ITEMS)


@pytest.mark.slow
def test_coloured_items_look_as_they_are_named_and_use_no_held_out_word():
    colours = {name: code for family in COLOUR_FAMILIES for name, code in family.items()}
    held_out = {word for item in HELD_OUT_ITEMS for word in item.name.split()}
    with open_rig("sim-franka", "pick-place-colours") as rig:
        model = rig.simulator.world.model
        for seed in range(30):
            words = rig.reset(seed).split()
            assert held_out.isdisjoint(words)
            shown = model.geom_rgba[model.body(rig.simulator.task.item.name).geomadr[0], :3]
            assert f"#{bytes(round(255 * part) for part in shown).hex()}" == colours[words[2]]
        assert play(rig, ExpertPolicy(rig, StepSize()), 0)[0]
