"""Against the real Meta-World, which `make metaworld` installs."""

import ast
import os
import re
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from showharness import Decision, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.policies.scripted import ExpertPolicy, ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.gumi.settings import RecordSettings
from showharness.gumi.status import RecorderStatus
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.metaworld import environment
from showharness.sim.metaworld.tasks import DIFFICULTY, MT10, TASKS
from showharness.vlm.manifest import Manifest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    not find_spec("metaworld") and not os.environ.get("CI"), reason="run `make metaworld`"
)


def blind(task):
    rig = open_rig("metaworld", task)
    rig.cameras = {}
    return rig


def test_the_suites_and_groups_are_the_benchmarks():
    from metaworld.env_dict import MT10_V3, MT50_V3

    assert [{f"{task}-v3" for task in ours} for ours in (MT10, TASKS)] == [{*MT10_V3}, {*MT50_V3}]
    sizes = [[*DIFFICULTY.values()].count(g) for g in ("easy", "medium", "hard", "very hard")]
    assert sizes == [28, 11, 6, 5]
    assert len({task.instruction for task in TASKS.values()}) == 50


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_each_expert_succeeds_on_two_of_three_seeds(task):
    with blind(task) as rig:

        def succeeds(seed):
            steps = []
            recorder = SimpleNamespace(add=steps.append, finish=lambda outcome: None)
            session = Session(rig, seed, recorders=[recorder])
            success = rollout([session], ExpertPolicy(rig, StepSize()))[0].success
            held = any(step.observation.arm_states[0].holding for step in steps)
            # In these tasks, the closed fingers sometimes pinch the handle by chance.
            if success and task not in ("door-open", "drawer-open", "handle-press"):
                assert held == rig.needs_grasp
            return success

        if succeeds(20):
            assert succeeds(21) or succeeds(22)
        else:
            assert task == "bin-picking"  # its expert is known to fail on seed 20
            assert succeeds(21)
            assert succeeds(22)


def test_a_success_is_the_flag_that_meta_world_gives_for_the_same_actions(monkeypatch):
    actions = []
    with blind("pick-place") as rig:
        session, step = Session(rig, seed=3), rig.simulator.env.step
        monkeypatch.setattr(rig.simulator.env, "step", lambda a: actions.append(a) or step(a))
        assert rollout([session], ExpertPolicy(rig, StepSize()))[0].success
    env = environment.make_environment("pick-place")
    env.seed(3), env.reset()
    flags = [bool(env.step(action)[4]["success"]) for action in actions]
    assert flags == [False] * (len(actions) - 1) + [True]
    assert np.abs(actions).max() <= 1


@pytest.mark.parametrize("task", ["stick-push", "stick-pull"])
def test_the_thermos_stays_where_it_is_on_meta_worlds_own_mujoco(task):
    with blind(task) as rig:
        rollout([Session(rig)], ReplayPolicy([]), max_steps=40)
        assert rig.simulator.object_positions()["second object"] == pytest.approx([0.2, 0.6, 0.132])


def test_an_episode_ends_at_meta_worlds_own_step_limit():
    with blind("reach") as rig:
        back_and_forth = ReplayPolicy([(Unit.MV_LEFT,), (Unit.MV_RIGHT,)] * 250)
        assert rollout([Session(rig)], back_and_forth, max_steps=1000)[0].end_reason == "max_steps"
        assert rig.simulator.env.curr_path_length == 500


@pytest.mark.slow
def test_a_seed_gives_one_layout_and_a_snapshot_one_future():
    def pictures(seed):
        return np.array(list(Session(rig, seed).observe().images.values()))

    with open_rig("metaworld", "reach") as rig:
        first, other, again = pictures(1), pictures(2), pictures(1)
        assert (first == again).all() and (first != other).any()
        session, ends = Session(rig, 1), []
        session.step(Decision((Unit.MV_UP,)))
        restore = rig.snapshot()
        for _ in range(2):
            session.step(Decision((Unit.MV_LEFT,)))
            ends.append(rig.simulator.arm_states())
            restore()
    assert ends[0] == ends[1]


def test_the_gripper_holds_a_thin_peg_and_not_air_and_does_not_turn():
    with blind("peg-insert-side") as rig:
        session = Session(rig)
        session.step(Decision((Unit.GRASP,)))
        assert session.observe().arm_states[0].gripper_width == 0
        assert "cannot turn" in session.step(Decision((Unit.RT_YAW_CW,))).reason
        rollout([session], ExpertPolicy(rig, StepSize()))
        assert session.observe().arm_states[0].holding


@pytest.mark.slow
@pytest.mark.parametrize("camera", ["scene", "wrist", "corner"])
def test_the_arrows_are_true(camera, tmp_path):
    """Against the renderer: the goal's marker is drawn where `project` says, wherever it is."""
    with RecordSettings("metaworld", "pick-place", tmp_path).open() as arbiter:
        rig = arbiter.recording.session.rig
        data, (arm,) = rig.simulator.env.data, rig.interpreters
        arrows = {
            a.key.unit: a for a in RecorderStatus.capture(arbiter).arrows if a.camera == camera
        }
        for unit in arrows:
            beside = arm.target(unit, StepSize()).position + np.array([0.06, 0, -0.06])
            data.site("goal").xpos = beside
            red, green, blue = np.moveaxis(rig.cameras[camera].read().astype(int), -1, 0)
            rows, columns = np.nonzero(blue > 2 * (red + green) + 40)
            drawn = np.array([columns.mean(), rows.mean()]) / 256
            assert rig.cameras[camera].project(beside, 0) == pytest.approx(drawn, abs=0.02)
        for unit in arrows:
            before = np.array(arm.arm.state().pose[:3])
            wanted = arm.target(unit, StepSize()).position - arm.setpoint.position
            arbiter.press((unit,))
            assert arm.arm.state().pose[:3] - before == pytest.approx(wanted, abs=0.007)
    if camera != "corner":
        assert arrows[Unit.MV_LEFT].end[0] < arrows[Unit.MV_LEFT].start[0]
    if camera != "wrist":
        assert arrows[Unit.MV_UP].end[1] < arrows[Unit.MV_UP].start[1]


@pytest.mark.slow
def test_collect_train_and_eval(cli, smolvlm, tmp_path):
    data, adapter, on = tmp_path / "data", tmp_path / "adapter", "--rig metaworld --task"
    assert cli(f"collect {on} drawer-close --episodes 2 --json --out", data)["successes"] == 2
    assert read_episodes(data)[0].header.setup.cameras == ("scene", "wrist", "corner")
    train = "train --position --max-steps 2 --picture-size 64 --model"
    cli(train, smolvlm, "--data", data, "--out", adapter)
    assert Manifest.read(adapter).prompt.has_position
    found = cli(
        f"eval {on} reach push --episodes 1 --max-steps 2 --processes 1 --json --policy", adapter
    )
    assert ([*found["difficulty_groups"]], found["group_mean"]) == (["easy", "hard"], 0)


def test_a_version_that_cannot_work_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(environment, "version", lambda _: "3.0.0")
    message = refusal("run --rig metaworld --task reach --policy expert")
    assert "3.0.0 is installed" in message and "make metaworld" in message


def test_it_is_written_with_public_names_only():
    api = (ROOT / "docs" / "api.md").read_text()
    public = set(re.findall(r"^\| `(showharness[\w.]*)` \| `(\w+)", api, re.MULTILINE))
    files = (ROOT / "sim" / "metaworld").rglob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    used = {(n.module, a.name) for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names}
    ours = {pair for pair in used if re.match(r"showharness(?!\.sim\.metaworld)", pair[0])}
    assert ours and ours <= public
