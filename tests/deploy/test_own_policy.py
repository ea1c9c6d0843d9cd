"""A user's policy, as an object and by name. Also, text wherever a path is taken."""

import os
import threading
from importlib.metadata import version
from pathlib import Path

import pytest

import showharness
from showharness import Decision, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies import load_policy
from showharness.deploy.serving.server import serve_policy
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig
from showharness.train.settings import TrainSettings
from showharness.vlm.manifest import Manifest

pytestmark = pytest.mark.usefixtures("simulators")
RISE = "python:stand_ins.simulators:RisingPolicy"
RUN = "run --rig blocks --task lift --json --policy"


class Answers:
    def __init__(self, answer):
        self.answer, self.seen = answer, []

    def decide(self, batch):
        self.seen += batch
        return self.answer


@pytest.mark.parametrize("name", ["RisingPolicy", "rising_policy", "build_rising_policy"])
def test_a_class_an_object_or_a_function_can_be_named(name, cli):
    assert cli(RUN, f"python:stand_ins.simulators:{name}")["steps"] == 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("python:mine.py:RisingPolicy", "python:MODULE:NAME"),
        ("python:stand_ins.simulators", "python:MODULE:NAME"),
        ("python:no_such_module:RisingPolicy", "Cannot import no_such_module"),
        ("python:stand_ins.simulators:Fall", "defines no Fall"),
        ("python:stand_ins.simulators:WALL_X", "has no method decide"),
        ("python:stand_ins.simulators:MinimalSimulator", "cannot be called with no arguments"),
    ],
)
def test_a_wrong_name_is_explained(name, message, refusal):
    assert message in refusal(RUN, name)


def test_evaluate_and_load_policy_take_an_object():
    policy = Answers([Decision((Unit.DONE,))])
    report = evaluate("blocks", "lift", policy, range(3))
    assert (report.episodes, len(policy.seen)) == (3, 3)
    assert report.trials[0].policy.endswith(":Answers")
    with open_rig("blocks", "lift") as rig:
        assert load_policy(policy, rig).policy is policy
        with pytest.raises(ShowHarnessError, match=r"Pass Answers\(\)"):
            load_policy(Answers, rig)


@pytest.mark.slow
def test_an_object_is_copied_to_other_processes_if_it_can_be():
    from stand_ins.simulators import RisingPolicy

    assert evaluate("blocks", "lift", RisingPolicy(), range(9), processes=2).end_reasons == {
        "done": 9
    }
    with pytest.raises(ShowHarnessError, match="processes=1"):
        evaluate("blocks", "lift", Answers(threading.Lock()), range(9), processes=2)


@pytest.mark.parametrize(
    "answer", [None, [], [Unit.MV_UP], Decision((Unit.MV_UP,)), [Decision(Unit.MV_UP)]]
)
def test_a_malformed_answer_is_named(answer):
    with pytest.raises(ShowHarnessError, match=r"Answers\.decide\(\) gave"):
        evaluate("blocks", "lift", Answers(answer), range(1))


def test_what_it_draws_is_not_recorded_and_what_it_prints_is_not_json(cli, tmp_path):
    assert cli(RUN, "python:stand_ins.simulators:SideEffectPolicy", "--out", tmp_path)["steps"] == 4
    assert all(
        step.observation.images["scene"].any() for step in read_episodes(tmp_path)[0].steps()
    )


def test_an_evaluation_resumes_only_with_the_same_state_and_source(tmp_path, monkeypatch):
    def resumed(policy, out):
        return evaluate(
            "blocks", "lift", policy, range(1), tmp_path / out, max_steps=1, resume=True
        )

    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "edited_policy.py").write_text(
        "from stand_ins.simulators import RisingPolicy"
    )
    for _ in range(2):
        resumed(Answers([Decision((Unit.DONE,))]), "object")
        resumed("python:edited_policy:RisingPolicy", "name")
    source.write_text(source.read_text() + "\nRisingPolicy = None")
    with pytest.raises(ShowHarnessError, match="other weights or code"):
        resumed(Answers([Decision((Unit.STILL,))]), "object")
    with pytest.raises(ShowHarnessError, match="other weights or code"):
        resumed("python:edited_policy:RisingPolicy", "name")


def test_a_served_policy_sees_all_that_a_local_one_does(cli):
    local, served = (Answers([Decision((Unit.MV_UP,), scale=0.5)]) for _ in range(2))
    evaluate("blocks", "lift", local, range(1), max_steps=3)
    with serve_policy(served, None) as address:
        evaluate("blocks", "lift", address, range(1), max_steps=3)
    here, there = local.seen[-1], served.seen[-1]
    assert (here.task, here.arm_states, here.past) == (there.task, there.arm_states, there.past)
    assert there.past[0].step_m == 0.01
    assert all((there.images[name] == picture).all() for name, picture in here.images.items())


def test_serve_takes_a_python_policy(cli, launch):
    server = launch(os.environ, "serve", "--policy", RISE, "--port", "0")
    assert cli(RUN, server.process.stdout.readline().split()[-1])["steps"] == 4


@pytest.mark.slow
def test_it_is_scored_against_a_dataset_and_drives_daggers_first_round(cli, smolvlm, tmp_path):
    cli("collect --rig blocks --task lift --episodes 1 --out", data := tmp_path / "data")
    actions = [step.action for step in read_episodes(data)[0].steps()]
    found = cli("eval --json --policy", RISE, "--data", data)
    assert found["accuracy"] == actions.count(("MV_UP",)) / len(actions)

    dagger = "dagger --rig blocks --task lift --rounds 2 --episodes 1 --max-steps 1 --policy"
    cli(dagger, RISE, "--model", smolvlm, "--data", data, "--out", tmp_path / "out")
    first = read_episodes(tmp_path / "out" / "data-1")[0].steps()[0]
    assert (first.move.executed, first.source) == (("MV_UP",), "intervention")
    assert Manifest.read(tmp_path / "out" / "round-2").parent


def test_text_is_taken_wherever_a_path_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "harness.toml").write_text("[guard]")
    with open_rig("blocks", "lift") as rig:
        collect(rig, range(1), "my-data")
        (session := Session(rig, out="my-data")).step(Decision((Unit.MV_UP,)))
        session.finish("abandoned")
        assert load_policy("expert", rig, harness="harness.toml").plugins
    assert len(read_episodes("my-data")) == 2
    evaluate("blocks", "lift", "expert", range(1), "report", harness="harness.toml")
    assert (tmp_path / "report" / "report.json").is_file()
    settings = TrainSettings("my-data", "out", from_adapter="old")
    assert settings == TrainSettings(Path("my-data"), Path("out"), from_adapter=Path("old"))
    assert TrainSettings(["a", "b"], "out").datasets == (Path("a"), Path("b"))


def test_the_version_is_the_installed_one(cli):
    assert cli("--version").split() == ["showharness", showharness.__version__]
    assert showharness.__version__ == version("showharness")
