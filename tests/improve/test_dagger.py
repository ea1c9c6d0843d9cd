from unittest import mock

import pytest

from showharness import Decision, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.session import Session
from showharness.improve import dagger
from showharness.interpreters.interpreter import StepSize
from showharness.vlm.manifest import Manifest, weights_digest

DAGGER = "dagger --rig sim-franka --task lift --rounds 2 --episodes 1 --max-steps 2 --json"


def test_the_expert_labels_what_it_reaches(cli, refusal, adapter, lift_data, franka, tmp_path):
    flags = "--policy", adapter, "--data", lift_data, "--out", tmp_path
    last = tmp_path / "round-2"
    assert cli(DAGGER, *flags) == {"adapter": str(last)}
    (first,), (second,) = (read_episodes(tmp_path / f"data-{n}") for n in (1, 2))
    assert (first.header.seed, second.header.seed) == (50_000, 50_001)

    session, steps = Session(franka, first.header.seed), first.steps(pictures=False)
    for step in steps:
        assert step.action == franka.expert(StepSize())
        session.step(Decision(step.move.executed))
    strayed = [step for step in steps if step.move.executed != step.action]
    assert {step.source for step in strayed} == {"intervention"}

    manifest = Manifest.read(last)
    assert manifest.parent == weights_digest(tmp_path / "round-1")
    assert {first.id, second.id} < set(manifest.episodes["training"])
    assert manifest.settings["learning_rate"] == Manifest.read(adapter).settings["learning_rate"]
    for other in (DAGGER.replace("lift", "stack"), DAGGER.replace("episodes 1", "episodes 2")):
        assert "began with other" in refusal(other, *flags)
    cli(DAGGER.replace("lift", "Lift"), *flags)
    assert Manifest.read(last) == manifest


def test_a_mistake_is_refused_before_any_episode(refusal, adapter, handover_data, tmp_path):
    assert "is for 1 arm" in refusal(
        DAGGER, "--policy", adapter, "--data", handover_data, "--out", tmp_path
    )
    assert not any(tmp_path.iterdir())


def test_episodes_that_a_stop_cut_short_are_played_again(cli, adapter, lift_data, tmp_path):
    command = DAGGER.replace("rounds 2", "rounds 1")
    flags = "--policy", adapter, "--data", lift_data, "--out", tmp_path
    one_step = [Decision((Unit.MV_UP,), "intervention"), KeyboardInterrupt]
    with (
        mock.patch.object(dagger, "_label_decision", side_effect=one_step),
        pytest.raises(SystemExit),
    ):
        cli(command, *flags)
    (stub,) = read_episodes(tmp_path / "data-1")
    cli(command, *flags)
    (whole,) = read_episodes(tmp_path / "data-1")
    assert whole.header.seed == stub.header.seed
    assert len(whole.steps(pictures=False)) > 1
    assert stub.id not in Manifest.read(tmp_path / "round-1").episodes["training"]
