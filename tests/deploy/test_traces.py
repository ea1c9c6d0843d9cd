"""What is known of each step afterwards: who drove, who changed a choice, and what was said."""

import json
from dataclasses import replace

import pytest
from stand_ins.hosted import API_KEY, completion_reply, reply_in_turn, serve_chat_api
from stand_ins.scripted_policy import ScriptedPolicy
from tiny_models import FIXTURES

from showharness import Unit
from showharness.cli.main import main
from showharness.data.episodes import read_episodes
from showharness.data.schema import PolicyOrigin
from showharness.deploy.evaluation import evaluate
from showharness.deploy.evaluation.results import TrialStore
from showharness.deploy.evaluation.trial_recorder import TrialRecorder
from showharness.deploy.hosted.chat import HostedChat, HostedQuestion
from showharness.deploy.hosted.completion import ChatCompletion
from showharness.deploy.policies import load_policy
from showharness.deploy.policies.oscillation import OscillationBreaker
from showharness.deploy.policies.python import public_policy_name
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.deploy.traces import StepTrace, first_lasting_departure
from showharness.vlm.manifest import Manifest

pytestmark = pytest.mark.usefixtures("simulators")


@pytest.mark.parametrize(
    ("agreement", "departure"),
    [("=====", None), ("=x===", None), ("x===x=x=x", 4), ("==xx==x", 2), ("====x", 4)],
)
def test_a_departure_lasts_unless_three_steps_in_a_row_agree_again(agreement, departure):
    labels = [(Unit.MV_UP if sign == "=" else Unit.GRASP,) for sign in agreement]
    steps = [StepTrace((Unit.MV_UP,), "ok", (), label) for label in labels]
    assert first_lasting_departure(steps) == departure


def test_the_experts_unit_is_that_of_the_state_before_the_step(tmp_path):
    evaluate("blocks", "lift", "expert", range(1), tmp_path)
    (record,) = TrialStore.read(tmp_path).records.values()
    assert len({step.action for step in record.beats}) > 3
    assert [step.label for step in record.beats] == [step.action for step in record.beats]


def test_an_expert_that_fails_does_not_stop_another_policy(monkeypatch, capsys):
    monkeypatch.setattr("example_simulator.Blocks.expert", lambda *_: {}["unfinished"])
    assert evaluate("blocks", "lift", ScriptedPolicy("MV_UP"), range(2), max_steps=3).episodes == 2
    assert capsys.readouterr().err.count("not compared with the expert") == 1


def test_the_pause_at_the_end_of_a_subtask_is_no_departure(franka):
    loaded, session = load_policy(ScriptedPolicy("STILL"), franka), Session(franka)
    recorder = TrialRecorder(session, loaded, policy := loaded.driving([session]))
    session.subtask = "Reach the cube."
    rollout([session], policy, 2)
    assert [step.label for step in recorder.steps] == [None, None]


def test_a_longer_step_is_a_change(tmp_path):
    (harness := tmp_path / "harness.toml").write_text("[adaptive_step]")
    evaluate(
        "blocks",
        "lift",
        ScriptedPolicy("MV_LEFT"),
        range(1),
        tmp_path,
        max_steps=2,
        harness=harness,
    )
    (record,) = TrialStore.read(tmp_path).records.values()
    changes = [list(map(str, step.decision.changes)) for step in record.beats]
    assert changes == [[], ["[adaptive_step] made the step 2 times as large"]]


def test_a_trial_is_not_replayed_with_other_arms(refusal):
    trial = f"replay:{FIXTURES / 'evaluation-v2' / 'trials' / 'seed-7.json'}"
    assert "has 1 arm(s)" in refusal("run --rig sim-piper-dual --task handover --policy", trial)


def test_a_secret_in_a_reply_does_not_reach_a_plugin():
    with serve_chat_api() as server:
        server.answer = reply_in_turn(f"My key is {API_KEY}.")
        chat = HostedChat()
        assert chat.ask(HostedQuestion("big", "Plan.", {}, {}), str) == "My key is [key]."


def test_the_rule_against_oscillation_is_named(adapter, franka):
    scores = ({Unit.GRASP: 0.9, Unit.MV_UP: 0.1},)
    looping = OscillationBreaker(ScriptedPolicy("GRASP", scores=scores))
    loaded, session = replace(load_policy(adapter, franka), policy=looping), Session(franka)
    recorder = TrialRecorder(session, loaded, policy := loaded.driving([session]))
    rollout([session], policy, 4)
    changes = [list(map(str, step.decision.changes)) for step in recorder.steps]
    assert changes == [[], [], [], ["the rule against oscillation changed GRASP to MV_UP"]]


def test_a_trial_with_refused_steps_and_other_step_sizes_is_replayed(cli, tmp_path):
    policy = ScriptedPolicy("MV_LEFT", *["MV_UP"] * 50)
    report = evaluate("blocks", "lift", policy, range(7, 8), tmp_path, step_m=0.03)
    (trial,) = TrialStore.read(tmp_path).runs()[0].trials
    assert trial.record.run_flags.rerun_command() == ""
    assert trial.replay_command in (tmp_path / "trials.csv").read_text()
    found = cli(trial.replay_command.removeprefix("showharness"), "--json")
    assert (found["steps"], found["end_reason"]) == (report.trials[0].steps, "refused")


def test_a_trial_without_step_sizes_is_not_replayed(refusal):
    old = f"replay:{FIXTURES / 'evaluation-v1' / 'trials' / 'seed-7.json'}"
    assert "too old" in refusal("run --rig blocks --task lift --policy", old)


def test_a_version_2_evaluation_opens_whole():
    (record,) = TrialStore.read(FIXTURES / "evaluation-v2").records.values()
    (step,) = record.beats
    assert (step.step_size[0], step.decision.exchanges[0].reasoning) == (0.02, "It is low.")
    assert record.halting_decision.exchanges[0].reply == "Go left!"
    assert record.run_flags.rerun_command().startswith("showharness run --rig sim-franka")


def test_run_and_the_transcript_tell_what_a_hosted_model_said(cli, capsys, tmp_path):
    (harness := tmp_path / "harness.toml").write_text("[hosted]\ntranscript = 'talk.jsonl'")
    with serve_chat_api() as server:
        thought = completion_reply("MV_UP", reasoning="It is\nlow.")
        server.answer = reply_in_turn(thought, "<think>Hm.</think>\nGo \x1b[2Jleft!")
        flags = "--rig blocks --task lift --seed 7 --policy openai:big --harness"
        main(["run", *flags.split(), str(harness)])
    result, steps = capsys.readouterr()
    assert "It said: Go [2Jleft!" in result
    for expected in (
        "big said: MV_UP",
        "reasoning: It is low.",
        "expert: ",
        "Refused, as",
        "median",
    ):
        assert expected in steps
    assert "\x1b" not in steps
    lines = [json.loads(line) for line in (tmp_path / "talk.jsonl").read_text().splitlines()]
    places = [(line["seed"], line["step"], "refused" in line) for line in lines]
    assert places == [(7, 1, False), *[(7, 2, True)] * 3]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "x", "reasoning_content": "why"},
        {"content": "x", "reasoning": "why"},
        {"content": [{"type": "thinking", "thinking": "why"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "why"}]}]},
        {"content": [{"type": "reasoning", "text": "why"}]},
    ],
)
def test_reasoning_is_found_wherever_a_server_puts_it(message):
    assert ChatCompletion(choices=[{"message": message}]).reasoning == "why"


def test_an_episode_names_its_rig_and_its_policy_without_a_path(cli, adapter, tmp_path):
    cli("run --rig Sim-Franka --task lift --max-steps 1 --policy", adapter, "--out", tmp_path)
    cli("collect --rig sim-piper --task lift --episodes 1 --out", tmp_path)
    origin = PolicyOrigin(adapter.name, Manifest.read(adapter).identity(adapter))
    headers = [episode.header for episode in read_episodes(tmp_path)]
    assert [(h.rig, h.policy) for h in headers] == [("sim-franka", origin), ("sim-piper", None)]
    names = ["http://10.0.0.2:8760", "replay:/my/data/0", "openai:/my/model", "python:a.b:C"]
    public_names = ["server", "replay", "openai:model", "python:a.b:C"]
    assert list(map(public_policy_name, names)) == public_names
