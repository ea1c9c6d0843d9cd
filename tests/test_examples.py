"""Each example does what its README says."""

import pytest

from showharness.data.episodes import read_episodes


@pytest.mark.slow
def test_the_task_file_is_collected_in_two_processes_trained_on_and_scored(
    cli, examples, smolvlm, tmp_path
):
    task = "--rig", "sim-piper", "--task", examples / "mug" / "mug.toml"
    data, adapter = tmp_path / "data", tmp_path / "adapter"
    collect = "collect --episodes 2 --shift none lighting --processes 2 --json --out"
    assert cli(collect, data, *task) == {"episodes": 2, "successes": 2}
    assert {episode.header.task_name for episode in read_episodes(data)} == {"mug.toml"}
    cli("train --max-steps 1 --picture-size 64 --data", data, "--out", adapter, "--model", smolvlm)
    found = cli("eval --episodes 1 --max-steps 2 --json --policy", adapter, *task)
    (trial,) = found["trials"]
    assert (trial["task"], trial["instruction"]) == ("mug.toml", "Put the mug on the shelf.")


@pytest.mark.slow
def test_the_task_class_has_a_working_expert(cli, examples):
    assert cli("run --rig sim-franka --task two-cubes --policy expert --json")["success"]


@pytest.mark.slow
def test_the_policy_lifts_the_cube(cli, examples, monkeypatch):
    monkeypatch.chdir(examples.parent)
    command = "eval --rig sim-franka --task lift --episodes 2 --processes 1 --json --policy"
    assert cli(command, "python:examples.example_policy:LiftRed")["successes"] == 2


def test_the_simulator_is_short_and_its_expert_works(cli, examples):
    assert len((examples / "example_simulator.py").read_text().splitlines()) < 100
    assert (
        cli("eval --rig blocks --task lift --policy expert --processes 1 --json")["successes"] == 20
    )
