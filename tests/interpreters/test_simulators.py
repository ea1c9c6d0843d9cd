"""The seam, as another package's simulator meets it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from showharness import ArmState, Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.deploy.session import Session
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig

pytestmark = pytest.mark.usefixtures("simulators")
RISE = "python:stand_ins.simulators:RisingPolicy"


def press(session, *units):
    return [session.step(Decision((unit,))).result for unit in units]


@pytest.mark.slow
def test_the_required_methods_are_enough_to_record_run_eval_and_evolve(cli, tmp_path):
    with RecordSettings("bare", "Any text", tmp_path / "data").open() as arbiter:
        arbiter.press((Unit.MV_UP,))
        arbiter.discard()
        assert "data restore" in arbiter.recording.message.text
        arbiter.press((Unit.MV_LEFT,))
        arbiter.save(success=False)
    (step,) = read_episodes(tmp_path / "data")[0].steps()
    assert (step.action, step.observation.images["scene"].shape) == (("MV_LEFT",), (48, 64, 3))

    on = "--rig bare --task anything --json --policy"
    assert cli(f"run {on}", RISE)["steps"] == 4
    found = cli(f"eval --episodes 9 --processes 2 {on}", RISE, "--out", tmp_path / "eval")
    assert (found["causes"], found["group_mean"]) == ({"early DONE": 9}, None)
    sizes = "--development 2 --confirmation 2 --held-out 2 --rounds 1 --processes 1"
    story = cli(f"evolve {sizes} {on}", RISE, "--out", tmp_path / "evolve")
    assert "early DONE" in story["candidates"][1]["hypothesis"]
    assert story["result"]["spent"]["probes"] == 0


def test_what_needs_an_expert_says_so_and_writes_nothing(refusal, tmp_path):
    on = "--rig bare --task anything"
    assert "has no expert. Use `showharness record`" in refusal(f"collect {on} --out", tmp_path)
    assert "has no expert" in refusal(f"run {on} --policy expert")
    assert not any(tmp_path.iterdir())


def test_snapshots_give_evolve_its_probes(cli, tmp_path):
    sizes = "--development 2 --confirmation 2 --held-out 2 --rounds 1 --processes 1 --json"
    story = cli(f"evolve {sizes} --rig blocks --task lift --policy", RISE, "--out", tmp_path)
    assert story["result"]["spent"]["probes"] > 0


@pytest.mark.parametrize(
    ("rig", "results"),
    [("walled", "ok blocked blocked"), ("lagging", "ok ok blocked"), ("pushing", "ok ok ok")],
)
def test_a_simulator_decides_what_counts_as_blocked(rig, results):
    with open_rig(rig, "lift") as opened:
        assert press(Session(opened), *[Unit.MV_FWD] * 3) == results.split()


def test_a_simulator_may_change_the_targets_that_it_is_given():
    with open_rig("onatable", "lift") as rig:
        assert press(Session(rig), Unit.MV_UP, Unit.MV_UP) == ["ok", "ok"]


def test_pushing_never_winds_up():
    with open_rig("pushing", "lift") as rig:
        press(session := Session(rig), *[Unit.MV_FWD] * 8)
        assert rig.simulator.asked[0] == pytest.approx(0.03 + 0.005 + 0.02)
        press(session, Unit.MV_BACK)
        assert rig.simulator.tool[0] == pytest.approx(0.015)


def test_an_episode_can_end_at_its_first_success_and_then_nothing_moves(tmp_path):
    with open_rig("benchmark", "one") as rig:
        (outcome,) = collect(rig, range(1), tmp_path)
        assert (outcome.success, outcome.end_reason) == (True, "done")
        assert rig.plan((Unit.MV_UP,), StepSize()).reason.endswith("done")
    assert read_episodes(tmp_path)[0].steps()[-1].action == ("MV_UP",)


def test_a_simulators_own_time_limit_ends_the_episode(cli):
    found = cli("run --rig timed --task lift --json --policy", RISE)
    assert (found["steps"], found["end_reason"]) == (2, "max_steps")


@pytest.mark.slow
def test_a_suite_gives_each_task_the_episodes_and_eval_the_mean_of_the_groups(
    cli, refusal, tmp_path
):
    cli("collect --rig benchmark --task ALL --episodes 2 --out", tmp_path / "data")
    headers = [episode.header for episode in read_episodes(tmp_path / "data")]
    assert [h.task_name for h in headers] == ["one", "one", "two", "two", "Three", "Three"]
    assert [h.seed for h in headers] == list(range(6))

    cli("collect --rig benchmark --task two one --episodes 2 --out", tmp_path / "data")
    added = [(e.header.task_name, e.header.seed) for e in read_episodes(tmp_path / "data")[6:]]
    assert added == [("two", 6), ("two", 7), ("one", 8), ("one", 9)]

    command = "eval --rig benchmark --task all --episodes 2 --policy expert --processes 1 --out"
    found = cli(command, tmp_path / "eval", "--json")
    assert [group["successes"] for group in found["groups"]] == [2, 2, 0]
    assert (found["success_rate"], found["group_mean"]) == (4 / 6, 0.5)
    assert found["difficulty_groups"]["easy"]["episodes"] == 4
    assert "Mean of these 2 groups: 50.0%" in cli(command, tmp_path / "eval", "--resume")
    assert "mean of the groups" in (tmp_path / "eval" / "report.html").read_text()
    assert "is a suite" in refusal("run --rig benchmark --task all --policy expert")


@pytest.mark.slow
def test_noise_differs_between_episodes_that_start_from_one_pose(tmp_path):
    with open_rig("blocks", "lift") as rig:
        collect(rig, range(12), tmp_path, noise=0.5)
    firsts = [episode.steps(pictures=False)[0] for episode in read_episodes(tmp_path)]
    assert {step.action == step.move.executed for step in firsts} == {True, False}


def test_numpy_scalars_become_plain_numbers(monkeypatch):
    state = ArmState(np.float32([0, 0, 0.1, 1, 0, 0, 0]), np.zeros(2), np.float32(0.02), np.True_)
    with open_rig("blocks", "lift") as rig:
        monkeypatch.setattr(rig.simulator, "arm_states", lambda: [state])
        (seen,) = Session(rig).observe().arm_states
    assert json.loads(json.dumps(vars(seen)))["gripper_closed"] is seen.holding is True


@pytest.mark.parametrize(
    ("method", "gives", "message"),
    [
        ("reset", None, "must return the task's instruction"),
        ("picture", np.zeros((4, 4, 3)), "float64 of shape"),
        ("picture", np.zeros((4, 4, 4), np.uint8), r"shape \(4, 4, 4\)"),
        ("arm_states", [ArmState((0, 0, 0), (), 0, False)], "then a quaternion"),
        ("arm_states", [ArmState((np.nan,) * 7, (), 0, False)], "all finite"),
        ("expert", Unit.MV_UP, "tuple of one Unit for each arm"),
    ],
)
def test_a_wrong_return_value_is_named(method, gives, message, monkeypatch, tmp_path):
    with open_rig("blocks", "lift") as rig, pytest.raises(ShowHarnessError, match=message):
        monkeypatch.setattr(rig.simulator, method, lambda *_: gives)
        collect(rig, range(1), tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rig unfinished --task x", "must define: arm_states, move, picture, succeeded"),
        ("--rig rise --task x", "not a subclass of Simulator"),
        ("--rig blocks --task stack", "Unknown task 'stack'. Choose one of: lift"),
        ("--rig blocks --task lift --shift lighting", "Choose one of: none."),
        ("--rig blocs --task lift", "blocks"),
    ],
)
def test_a_wrong_name_is_refused(flags, message, refusal):
    assert message in refusal(f"run --policy random {flags}")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not find_spec("triton"), reason="needs Triton")
def test_triton_still_loads_after_a_renderer_that_was_opened_before_us():
    program = """
import mujoco
model = mujoco.MjModel.from_xml_string("<mujoco/>")
with mujoco.Renderer(model, 8, 8) as renderer:
    renderer.render()
    from showharness.interpreters.rig import open_rig
    open_rig("blocks", "lift")
    import triton
    renderer.render()
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"MUJOCO_GL": "egl"}, check=True
    )
