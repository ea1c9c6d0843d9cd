"""The scripted demonstrator that has a person's faults."""

from itertools import groupby

import pytest

from showharness import Unit
from showharness.data.episodes import read_episodes
from showharness.interpreters.simulator import Simulator
from showharness.sim.tabletop.simulator import TabletopSimulator

COLLECT = "collect --rig sim-franka --task lift --style keyboard"


def units_of(episode):
    return [step.action[0] for step in episode.steps(pictures=False)]


@pytest.mark.slow
def test_it_succeeds_with_a_persons_faults_and_labels_what_it_executed(cli, tmp_path):
    assert cli(f"{COLLECT} --episodes 8 --json --out", tmp_path / "data")["successes"] == 8
    episodes = read_episodes(tmp_path / "data")
    steps = [step for episode in episodes for step in episode.steps(pictures=False)]
    assert all(step.action == step.move.executed for step in steps)

    runs = [[unit for unit, _ in groupby(units_of(episode))] for episode in episodes]
    assert {run[0] for run in runs} & {Unit.MV_FWD, Unit.MV_BACK}
    assert {run[0] for run in runs} & {Unit.MV_LEFT, Unit.MV_RIGHT}
    assert 0 < sum(run.count(Unit.GRASP) > 1 for run in runs) < 4, "missed grasps"

    cli(f"{COLLECT} --episodes 1 --seed 5 --out", tmp_path / "again")
    assert units_of(read_episodes(tmp_path / "again")[0]) == units_of(episodes[5])


@pytest.mark.slow
def test_an_overshoot_is_recorded_and_then_corrected(cli, tmp_path, monkeypatch):
    def turns_back(chance):
        monkeypatch.setattr("showharness.deploy.policies.keyboard_style.OVERSHOOT_CHANCE", chance)
        out = tmp_path / str(chance)
        assert cli(f"{COLLECT} --episodes 1 --json --out", out)["successes"] == 1
        units = set(units_of(read_episodes(out)[0]))
        return {Unit.MV_LEFT, Unit.MV_RIGHT} <= units or {Unit.MV_FWD, Unit.MV_BACK} <= units

    assert (turns_back(0), turns_back(1)) == (False, True)


@pytest.mark.slow
def test_it_drives_two_arms(cli, tmp_path):
    command = "collect --rig sim-piper-dual --task handover --style keyboard --episodes 1 --json"
    assert cli(f"{command} --out", tmp_path)["successes"] == 1


def test_noise_or_a_simulator_without_snapshots_is_refused(refusal, tmp_path, monkeypatch):
    assert "Leave out --noise" in refusal(f"{COLLECT} --noise 0.1 --out", tmp_path / "data")
    monkeypatch.setattr(TabletopSimulator, "snapshot", Simulator.snapshot)
    assert "needs snapshots" in refusal(f"{COLLECT} --out", tmp_path / "data")
    assert not (tmp_path / "data").exists()
