"""`compare` says what differs between two runs, and pairs only trials of the same layout."""

import shutil

import pytest
from tiny_models import FIXTURES

from showharness.deploy.evaluation import evaluate
from showharness.vlm.manifest import Manifest

pytestmark = pytest.mark.usefixtures("simulators")
USUAL = {"rig": "sim-franka", "task": "lift", "policy": "expert", "seeds": range(1), "max_steps": 1}


@pytest.fixture
def compare(cli, tmp_path):
    """Evaluates twice, with these changes to the usual arguments, and returns JSON and text."""

    def run(first, second):
        folders = tmp_path / "a" / "trials", tmp_path / "b" / "trials"
        for folder, changes in zip(folders, (first, second), strict=True):
            evaluate(**USUAL | changes, out=folder)
        arguments = *folders, "--out", tmp_path / "both.html"
        return cli("compare --json", *arguments), cli("compare", *arguments)

    return run


def test_runs_are_named_by_their_folders_with_what_differs(compare):
    blocks = {"rig": "blocks", "seeds": range(3)}
    found, text = compare(blocks | {"max_steps": 3}, blocks | {"max_steps": 50})
    assert found["comparison"] == {
        "names": ["a/trials", "b/trials"],
        "differences": [
            {"stage": "evaluation", "setting": "max-steps", "first": "3", "second": "50"}
        ],
        "unpaired": "",
    }
    assert found["paired"] == {"pairs": 3, "only_first": 0, "only_second": 3, "p_value": 0.25}
    assert "b/trials:\n3 of 3" in text
    assert "max-steps is 3 against 50" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"shifts": ["lighting"]}, "they have no shift in common"),
        ({"task": "stack"}, "they have no task in common"),
        ({"seeds": range(1, 2)}, "they have no seed in common"),
        ({"rig": "sim-piper"}, "their rigs differ"),
    ],
)
def test_different_layouts_get_no_paired_test(compare, change, reason):
    found, text = compare({}, change)
    assert (found["paired"]["pairs"], found["comparison"]["unpaired"]) == (0, reason)
    assert reason in text
    assert "p =" not in text


def test_two_evaluations_on_a_real_rig_get_no_paired_test(cli, tmp_path):
    for name in "ab":
        plan = shutil.copytree(FIXTURES / "evaluation-v1", tmp_path / name) / "evaluation.json"
        plan.write_text(plan.read_text().replace('"physical": false', '"physical": true'))
    text = cli("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both.html")
    assert "no paired test, because a real rig's layouts" in text


def test_an_evaluations_file_resumes_it_and_shows_no_longer_path(
    cli, adapter, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(adapter, "mine")
    (tmp_path / "h.toml").write_text("[guard]")
    flags = "--rig sim-franka --task lift --episodes 1 --max-steps 1 --processes 1 --harness h.toml"
    cli(f"eval --policy ./mine/ {flags} --out a")
    assert cli("eval --config a/eval.toml --out a --resume --episodes 2 --json")["episodes"] == 2
    Manifest.read(adapter).model_copy(update={"parent": "other"}).write(tmp_path / "mine")
    cli("eval --config a/eval.toml --out b")
    for name in ("report.html", "report.json", "trials.csv"):
        assert str(tmp_path) not in (tmp_path / "b" / name).read_text()
    assert "weights is" in cli("compare a b --out both.html")


def test_a_users_own_file_is_not_replaced(refusal, tmp_path):
    file = shutil.copytree(FIXTURES / "evaluation-v1", tmp_path / "old") / "eval.toml"
    file.write_text(text := 'rig = "blocks"\ntask = "lift"\npolicy = "random"\noverwrite = true')
    assert "would replace your" in refusal("eval --config", file, "--out", file.parent)
    assert file.read_text() == text


def test_differences_in_training_are_shown(compare, adapter, tmp_path):
    other, manifest = shutil.copytree(adapter, tmp_path / "other"), Manifest.read(adapter)
    settings = manifest.settings | {"learning_rate": 0.5}
    manifest.model_copy(update={"settings": settings}).write(other)
    found, _ = compare({"policy": adapter}, {"policy": other})
    assert [row for row in found["comparison"]["differences"] if row["stage"] == "training"] == [
        {"stage": "training", "setting": "learning-rate", "first": "0.01", "second": "0.5"}
    ]


@pytest.mark.parametrize("flags", ["--rig blocks --task lift --episodes 2 --processes 1", "--data"])
def test_an_evaluations_file_repeats_it(cli, flags, lift_data, tmp_path):
    command = f"eval --json --policy python:stand_ins.simulators:RisingPolicy {flags}"
    first = cli(command, *[lift_data] * (flags == "--data"), "--out", tmp_path / "first")
    file = tmp_path / "first" / "eval.toml"
    assert cli("eval --json --config", file, "--out", tmp_path / "again") == first
    assert (tmp_path / "again" / "eval.toml").read_text() == file.read_text()
