"""Record, train and run through the real drivers, with pictures of the stand-in's state."""

import numpy as np
import pytest
from stand_ins.lab import wait_until

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig

TASK = "Lift the red cube."


def test_the_expert_lifts_the_cube_and_a_model_learns_from_it(lab, cli, smolvlm, tmp_path, answers):
    data, adapter = tmp_path / "data", tmp_path / "adapter"
    with RigThread(RecordSettings(str(lab.file), TASK, data).open) as worker:
        while (action := lab.mirror.update().expert(StepSize())) != (Unit.DONE,):
            move = worker.submit(lambda arbiter, action=action: arbiter.press(action)).result()
            assert (move.result, worker.status.steps < 30) == ("ok", True)
        worker.submit(lambda arbiter: arbiter.save(success=True)).result()
        assert worker.status.observation.arm_states[0].holding
        assert lab.mirror.update().succeeded()
        last = worker.status.observation.images["scene"]
        assert np.abs(last - lab.mirror.rig.cameras["scene"].read().astype(int)).mean() < 1
        worker.submit(ControlArbiter.go_home).result()
        wait_until(lambda: worker.status.driver == "operator")
        assert worker.status.message.text == "Home."
    (episode,) = read_episodes(data)
    assert (
        lab.file.read_text().split('address = "')[1][:9].encode() not in episode.path.read_bytes()
    )

    flags = "--max-steps 2 --batch-size 2 --picture-size 64"
    cli(f"train {flags} --data", data, "--out", adapter, "--model", smolvlm)
    answers("yn")
    run = "run --max-steps 3 --json --task", TASK, "--rig", lab.file, "--policy", adapter
    assert cli(*run, "--out", data)["steps"] >= 1
    assert read_episodes(data)[1].steps()[0].source == "policy"


@pytest.fixture
def replay(piper, tmp_path):
    """The flags that replay a whole step left, a half step left and a grasp."""
    with RecordSettings("sim-piper", "lift", tmp_path / "taught").open() as arbiter:
        arbiter.press((Unit.MV_LEFT,))
        arbiter.set_scale(0.5)
        arbiter.press((Unit.MV_LEFT,))
        arbiter.press((Unit.GRASP,))
        arbiter.save(success=True)
    return "--task", TASK, "--rig", piper.file, "--policy", f"replay:{tmp_path / 'taught' / '0'}"


def commanded(responder):
    return {0x150, 0x151, 0x155, 0x159, 0x471} & set(responder.heard)


def test_nothing_moves_on_connecting_in_a_dry_run_or_without_a_yes(
    piper, replay, cli, refusal, answers
):
    with open_rig(piper.file, TASK, dry_run=True) as rig:
        assert None not in rig.forces()  # or `run` would warn that the arm reports no force
    open_rig(piper.file, TASK).close()
    cli("rig check --rig", piper.file)
    assert cli("run --dry-run --json", *replay) == {
        "steps": 4,
        "success": False,
        "end_reason": "done",
        "requests": 0,
        "tokens": 0,
        "request_seconds": 0,
        "reviews": 0,
        "halt": "",
    }
    answers("n")
    assert "you answered no" in refusal("run", *replay)
    answers("")
    assert "no terminal" in refusal("run", *replay)
    assert not commanded(piper.arm)


def test_a_replay_keeps_its_step_sizes_and_the_operator_judges_it(piper, replay, cli, answers):
    start = piper.truth().position
    answers("yy")
    assert cli("run --json", *replay)["success"]
    assert piper.truth().position - start == pytest.approx([0, -0.03, 0], abs=0.001)
    piper.assert_held(closed=True)


def test_confirm_asks_before_each_unit(piper, replay, refusal, answers, tmp_path):
    answers("yn")
    assert "you answered no" in refusal("run --confirm --yes", *replay, "--out", tmp_path / "ran")
    assert len(read_episodes(tmp_path / "ran")[0].steps()) == 1


def test_the_rigs_step_budget_cannot_be_raised_by_a_flag(piper, replay, cli):
    piper.edit("[limits]", "[limits]\nmax_steps = 1")
    assert cli("run --yes --json --max-steps 50", *replay)["steps"] == 1


def test_one_process_at_a_time_owns_an_arm(piper, replay, refusal):
    with open_rig(piper.file, TASK):
        assert "Another showharness" in refusal("run --yes", *replay)


def test_two_arms_move_together_and_keep_their_distance(pipers):
    with open_rig(pipers.file, TASK) as rig:
        while isinstance(plan := rig.plan((Unit.MV_RIGHT, Unit.MV_LEFT), StepSize()), list):
            assert rig.execute(plan, StepSize())
    left, right = pipers.mirror.update().setpoints
    assert "arm_distance" in plan.reason
    assert 0.12 < left.distance_to(right)[0] < 0.2


def test_one_arm_of_two_records_as_a_single_arm(pipers, refusal):
    with open_rig(pipers.file, TASK, arm="Right") as rig:
        assert (rig.setup.arms, tuple(rig.cameras)) == (1, ("scene", "wrist"))
        assert rig.execute(rig.plan((Unit.MV_FWD,), StepSize()), StepSize())
    assert pipers.mirror.update().setpoints[1].position == pytest.approx(
        [0.02, -0.15, 0.13], abs=1e-3
    )
    assert not commanded(pipers.pipers.arms["left"])
    assert "--arm is for" in refusal("run --rig sim-piper --task lift --policy random --arm left")
