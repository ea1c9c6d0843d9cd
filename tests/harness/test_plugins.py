import base64
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stand_ins.hosted import prompt_text, reply_in_turn
from stand_ins.scripted_policy import ScriptedPolicy, executed_units
from tiny_models import FIXTURES

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.harness.guard import Guard
from showharness.improve.evolve.edits import our_plugins
from showharness.interpreters.rig import open_rig

ROOT = Path(__file__).parents[2]
MODEL = 'model = "openai:big"'
MODEL_FREE = "[recovery]\n[guard]\n[adaptive_step]\n[chunking]\n"


def test_recovery_opens_and_backs_off_and_gives_up_after_its_tries(franka, play):
    outcome, moves, spent = play(franka, "[recovery]", ScriptedPolicy("GRASP"))
    assert executed_units(moves) == "GRASP RELEASE MV_UP " * 3 + "GRASP"
    assert (outcome.end_reason, "empty again" in spent.halt) == ("halted", True)


def test_recovery_leaves_the_other_arm_alone(play):
    with open_rig("sim-piper-dual", "handover") as rig:
        _, moves, _ = play(rig, "[recovery]", ScriptedPolicy("STILL GRASP"), max_steps=2)
    assert moves[1].executed == (Unit.STILL, Unit.RELEASE)


def test_steps_are_coarse_only_when_repeated_high_and_never_reversed(franka, play):
    policy = ScriptedPolicy(*["MV_LEFT"] * 2, *["MV_RIGHT"] * 2, *["MV_DOWN"] * 4)
    _, moves, _ = play(franka, "[adaptive_step]\nhigh = 0.045", policy, max_steps=8)
    assert [round(100 * move.step_m) for move in moves] == [2, 4, 2, 2, 2, 4, 2, 2]


def test_a_chunk_spares_decisions_while_far_and_ends_at_a_limit(franka, play):
    _, moves, _ = play(franka, "[chunking]", policy := ScriptedPolicy("MV_LEFT"), max_steps=15)
    asked = [len(seen.past) for seen in policy.seen]
    refused = [move.result for move in moves].index("refused")
    assert asked[:4] == [0, 1, 4, 7]
    assert set(range(refused + 1, 15)) <= set(asked)
    play(
        franka,
        "[chunking]",
        unsure := ScriptedPolicy("MV_LEFT", scores=({"MV_LEFT": 0.6},)),
        max_steps=5,
    )
    assert len(unsure.seen) == 5


def test_the_guard_nudges_a_ditherer_somewhere_new_and_then_halts(franka, play):
    scores = ({Unit.MV_LEFT: 0.5, Unit.MV_RIGHT: 0.4, Unit.MV_FWD: 0.1},)
    policy = ScriptedPolicy("MV_LEFT", "MV_RIGHT", scores=scores)
    outcome, moves, _ = play(franka, "[guard]\npatience = 3\ntries = 1", policy)
    assert executed_units(moves[:4]) == "MV_LEFT MV_RIGHT MV_LEFT MV_RIGHT"
    assert (outcome.end_reason, len(moves) < 15) == ("halted", True)
    assert moves[4].executed != (Unit.MV_LEFT,)
    assert policy.seen[4].notes


@pytest.mark.slow
def test_the_model_free_plugins_let_the_expert_finish(franka, play):
    assert all(play(franka, MODEL_FREE, seed=seed)[0].success for seed in range(3))


def test_episodes_in_one_batch_keep_their_own_state(adapter, harness):
    def played(seeds):
        sessions = [Session(rig, seed) for rig, seed in zip(rigs, seeds, strict=False)]
        rollout(sessions, loaded.driving(sessions), 12)
        return [session.past for session in sessions]

    with open_rig("sim-franka", "lift") as one, open_rig("sim-franka", "lift") as two:
        rigs, loaded = (one, two), load_policy(adapter, one, harness=harness(MODEL_FREE))
        assert played([1, 2]) == played([1]) + played([2])


def test_what_would_change_a_tuned_prompt_is_refused(adapter, franka, harness, lift_data):
    loaded = load_policy(adapter, franka)
    for text in (
        "[camera_guidance]",
        "[proprioception]",
        f"[history]\nmoves = {loaded.manifest.prompt.history + 1}",
        f"[visual_prompt]\n{MODEL}",
        f"[subtasks]\n{MODEL}",
        f"[situated_planning]\n{MODEL}",
        f"[planner]\n{MODEL}\ncatalogue = '{lift_data}'",
    ):
        with pytest.raises(ShowHarnessError, match=r"would change (the|its) prompt"):
            load_policy(adapter, franka, harness=harness(text))


def test_the_dot_reaches_the_model_and_not_the_dataset(server, franka, play, tmp_path):
    server.answer = reply_in_turn({"x": 250, "y": 750}, "MV_UP", "DONE")
    play(franka, f"[visual_prompt]\n{MODEL}", name="openai:big", out=tmp_path / "data")
    url = server.requests[-1]["messages"][0]["content"][2]["image_url"]["url"]
    sent = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
    kept = read_episodes(tmp_path / "data")[0].steps()[0].observation.images["scene"]
    assert sent[192, 64] == pytest.approx([255, 0, 255], abs=40)
    assert kept[192, 64, 1] > 100
    assert len(server.requests) == 3


def plan(*commands):
    return {"subtasks": [{"command": c, "target": "it", "complete_when": "so"} for c in commands]}


def test_subtasks_advance_by_their_tests_and_not_by_the_executors_word(server, franka, play):
    no, yes = {"complete": False}, {"complete": True}
    server.answer = reply_in_turn(plan("a\nb"), plan("one", "two"), no, yes, yes)
    outcome, moves, _ = play(franka, f"[subtasks]\n{MODEL}", policy := ScriptedPolicy("DONE"))
    assert [seen.subtask for seen in policy.seen] == ["one", "one", "two"]
    assert (executed_units(moves), outcome.end_reason) == ("STILL STILL STILL DONE", "done")


def test_a_subtask_that_runs_out_is_planned_anew_once(server, franka, play):
    server.answer = lambda r: {"complete": False} if "hold now" in prompt_text(r) else plan("one")
    _, moves, spent = play(franka, f"[subtasks]\n{MODEL}\nsteps = 3", ScriptedPolicy("MV_LEFT"))
    assert (len(moves), "not complete in 3 steps" in spent.halt) == (6, True)
    assert "Failed: one" in prompt_text(server.requests[2])


def test_situated_planning_looks_again_after_each_subtask(server, franka, play):
    yes = {"complete": True}
    server.answer = reply_in_turn(plan("look", "guess"), yes, plan("take"), yes, plan())
    play(franka, f"[situated_planning]\n{MODEL}", policy := ScriptedPolicy("STILL"))
    assert [seen.subtask for seen in policy.seen] == ["look", "take"]
    assert "Complete: look" in prompt_text(server.requests[2])


def test_the_manuals_own_plugin_runs_from_its_entry_point(franka, play, tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/harness.md").read_text(), re.S)
    (tmp_path / "ceiling.py").write_text(code)
    (info := tmp_path / "ceiling-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ceiling\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[showharness.plugins]\nceiling = ceiling:Ceiling")
    monkeypatch.syspath_prepend(tmp_path)
    _, moves, spent = play(franka, "[ceiling]\nheight = 0.2", ScriptedPolicy("MV_UP"))
    assert 0.2 < franka.setpoints[0].position[2] < 0.22
    assert (executed_units(moves).count("STILL"), bool(spent.halt)) == (3, True)
    assert len(code.splitlines()) <= 22


def test_the_limits_hold_after_any_plugin(franka):
    class Reckless(Guard):
        def after(self, seen, decision):
            return Decision((Unit.MV_DOWN,), scale=2)

    session, loaded = Session(franka), replace(load_policy("random", franka), plugins=(Reckless(),))
    assert rollout([session], loaded.driving([session]))[0].end_reason in ("refused", "blocked")
    assert franka.setpoints[0].position[2] >= 0.012


def test_a_plugin_cannot_spoil_the_recording_and_must_return(franka, tmp_path):
    class ReturnsNothing(Guard):
        def before(self, seen):
            seen.images["scene"][:] = 0
            return None if seen.past else seen

    session = Session(franka, out=tmp_path)
    loaded = replace(load_policy("expert", franka), plugins=(ReturnsNothing(),))
    with pytest.raises(ShowHarnessError, match=r"ReturnsNothing\.before gave NoneType"):
        rollout([session], loaded.driving([session]))
    assert read_episodes(tmp_path)[0].steps()[0].observation.images["scene"].any()


def test_a_version_1_harness_file_opens_whole():
    harness = HarnessFile.read(FIXTURES / "harness-v1.toml")
    plugins = harness.plugins()
    assert set(our_plugins()) - set(plugins) == {"subtasks", "situated_planning"}
    assert (plugins["guard"].patience, harness.hosted_settings().attempts) == (5, 2)
    assert plugins["planner"].catalogue == FIXTURES / "dataset-v1"


def test_a_file_as_people_save_it_means_the_same(tmp_path):
    (path := tmp_path / "é.toml").write_bytes(
        b"\xef\xbb\xbf\r\n[Adaptive-Step] \r\n\r\n  HIGH = 0.1\r\n[guard]\r\n"
    )
    clean, typed = HarnessFile("[guard]\n[adaptive_step]\nhigh=0.1"), HarnessFile.read(path)
    assert (typed.plugins(), typed.digest) == (clean.plugins(), clean.digest)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gaurd]", "the tables are"),
        ("[guard]\npatiense = 3", "write patience"),
        ("[guard]\n[Guard]", "appears twice"),
        ("guard = true", "not a table"),
        ("version = 2", "upgrade"),
        ("[guard", "is refused"),
        ("[adaptive_step]\nscale = 5", "less than or equal to 2"),
        ('[subtasks]\nmodel = "big"', "write openai:MODEL"),
        (f"[subtasks]\n{MODEL}\n[situated_planning]\n{MODEL}", "Keep one"),
        ("[reviewer]", "in person with `record`"),
    ],
)
def test_a_bad_file_is_refused_with_the_mend(text, message, harness, refusal):
    run = "run --rig sim-franka --task lift --policy expert --harness"
    assert message in refusal(run, harness(text))


@pytest.mark.slow
def test_an_evaluation_resumes_only_with_its_harness(cli, refusal, harness, tmp_path):
    run = "eval --rig sim-franka --task lift --policy random --episodes 1 --max-steps 2 --out"
    cli(run, tmp_path / "out", "--harness", harness("[guard]"))
    assert "another --harness" in refusal(run, tmp_path / "out", "--resume")
