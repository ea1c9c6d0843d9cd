"""What is learnt from the rest of an episode, against the simulator's true positions."""

from collections import Counter
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pytest
import torch

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.collect import Demonstrator, collect
from showharness.interpreters.rig import open_rig
from showharness.train.auxiliary_loss import (
    CODE_LENGTH,
    InstructionCodes,
    auxiliary_loss,
    auxiliary_target,
)
from showharness.train.inputs.hindsight import look_back
from showharness.train.inputs.order import shuffled_batches
from showharness.train.inputs.samples import SampleStore
from showharness.train.trainer import train
from showharness.vlm.manifest import weights_digest

SEED_WITH_A_MISSED_GRASP = 5


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    """The steps of a keyboard-style episode, and where its item and its receptacle lay."""
    out = tmp_path_factory.mktemp("keyboard")
    with open_rig("sim-franka", "pick-place") as rig:
        rig.reset(SEED_WITH_A_MISSED_GRASP)
        world, task = rig.simulator.world, rig.simulator.task
        places = [world.position(prop).copy() for prop in (task.item, task.receptacle)]
        Demonstrator("keyboard").record(rig, [SEED_WITH_A_MISSED_GRASP], out)
    return read_episodes(out)[0].steps(pictures=False), *places


def offsets_of(steps, succeeded=True):
    return np.array([known.offsets[0] for known in look_back(steps, succeeded)])


def with_poses(step, change):
    arms = (
        replace(arm, pose=(*change(*arm.pose[:3]), *arm.pose[3:]))
        for arm in step.observation.arm_states
    )
    return replace(step, observation=replace(step.observation, arm_states=tuple(arms)))


@pytest.mark.slow
def test_offsets_lead_to_the_item_past_a_missed_grasp_and_then_to_the_receptacle(episode):
    steps, item, receptacle = episode
    _, grasp = (i for i, step in enumerate(steps) if step.action == (Unit.GRASP,))
    release = max(i for i, step in enumerate(steps) if step.action == (Unit.RELEASE,))
    goals = offsets_of(steps) + [step.observation.arm_states[0].pose[:3] for step in steps]
    assert np.abs(goals[: grasp + 1] - item).max() < 0.02
    assert np.abs(goals[grasp + 1 : release + 1] - receptacle)[:, :2].max() < 0.035


def test_offsets_do_not_depend_on_the_frame_of_the_poses(episode):
    steps, *_ = episode
    turned = [with_poses(step, lambda x, y, z: (0.5 - y, x, z)) for step in steps]
    np.testing.assert_allclose(offsets_of(turned), offsets_of(steps), atol=1e-9)


def test_no_offset_is_known_in_a_failed_episode_or_before_a_jump(episode):
    steps, *_ = episode
    assert np.isnan(offsets_of(steps, succeeded=False)).all()
    jumped = [with_poses(step, lambda x, y, z: (x + 0.1, y, z)) for step in steps[:3]] + steps[3:]
    assert np.isnan(offsets_of(jumped)).any(axis=1).nonzero()[0].tolist() == [0, 1, 2]


def test_the_moves_that_choose_a_goal_are_drawn_most_often(episode):
    steps, *_ = episode
    repeats = [known.repeats for known in look_back(steps, succeeded=True)]
    carried = [i for i, step in enumerate(steps) if step.observation.arm_states[0].holding]
    first_crossing = next(i for i in carried if steps[i].action != (Unit.MV_UP,))
    assert (repeats[:3], repeats[first_crossing - 1 : first_crossing + 2]) == (
        [33, 17, 9],
        [1, 17, 9],
    )
    assert (repeats[carried[0] - 1], repeats[carried[0]]) == (4, 4)  # the grasp, and the rise
    batches = shuffled_batches([False] * len(steps), 1, seed=0, repeats=np.array(repeats))
    assert Counter(chain(*islice(batches, sum(repeats)))) == dict(enumerate(repeats))


@pytest.mark.slow
def test_the_extra_draws_fall_after_the_early_part_of_a_run(quick, monkeypatch):
    read, is_first_move = SampleStore.read, []

    def watched(store, index, rng=None, augment=True):
        if rng:
            is_first_move.append(store.repeats[index] == max(store.repeats))
        return read(store, index, rng, augment)

    monkeypatch.setattr(SampleStore, "read", watched)
    train(replace(quick, max_steps=10, batch_size=40, hindsight="on"))
    early, late = np.split(np.array(is_first_move), [len(is_first_move) * 4 // 10])
    assert early.mean() > 1.5 * late.mean() > 0


@pytest.mark.slow
def test_a_twin_does_not_learn_the_route_to_its_originals_item(cli, quick, tmp_path, monkeypatch):
    add, has_offsets = SampleStore.add, []

    def watched(store, steps, hindsight=()):
        has_offsets.append(np.isfinite([known.offsets for known in hindsight]).any())
        return add(store, steps, hindsight)

    data, twins = tmp_path / "data", tmp_path / "twins"
    with open_rig("sim-franka", "pick-place") as rig:
        collect(rig, range(1, 2), data)
    cli("retell --rig sim-franka --data", data, "--out", twins)
    monkeypatch.setattr(SampleStore, "add", watched)
    train(replace(quick, data=(data, twins), max_steps=1, hindsight="on"))
    assert has_offsets == [True, False]


def test_unknown_targets_give_no_loss_and_no_gradient():
    states = torch.randn(1, 64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    target = auxiliary_target(np.full((2, 3), np.nan), InstructionCodes(["Lift."])("Lift."))
    loss = auxiliary_loss(states, target[None])
    loss.backward()
    assert (loss.item(), states.grad.abs().max().item()) == (0, 0)


def test_instruction_codes_hold_only_the_words_that_differ():
    short, long = (
        [f"{start} {name}" for name in ("red", "green", "grün")] for start in ("", "Lift the")
    )
    codes = [list(map(InstructionCodes(texts), texts)) for texts in (short, long)]
    np.testing.assert_allclose(*codes, atol=1e-9)
    assert np.shape(codes[0]) == (3, CODE_LENGTH)
    assert np.std(codes[0]) == pytest.approx(1)


@pytest.mark.slow
def test_qwen_learns_the_same_on_both_paths_and_in_any_micro_batches(quick, tmp_path, monkeypatch):
    def learnt(name, **changes):
        settings = replace(quick, out=tmp_path / name, hindsight="on", mirror="on", **changes)
        return train(settings).training["loss"], weights_digest(settings.out)

    quick = replace(quick, learning_rate=1e-2)
    loss, weights = learnt("fast")
    assert learnt("parts", micro_batch=4)[0] == pytest.approx(loss, abs=1e-4)
    with monkeypatch.context() as patch:
        patch.setattr("showharness.train.auxiliary_loss.OFFSET_WEIGHT", 0)
        assert learnt("without")[1] != weights
    monkeypatch.setenv("SHOWHARNESS_FAST_PATH", "0")
    assert learnt("stock")[0] == pytest.approx(loss, abs=1e-3)
