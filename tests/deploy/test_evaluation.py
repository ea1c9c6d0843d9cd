import csv
import json
import math
import shutil
from statistics import NormalDist

import av
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import FIXTURES

from showharness import ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.data.video import FPS
from showharness.deploy.evaluation import evaluate, simulated
from showharness.deploy.evaluation.results import TrialStore
from showharness.deploy.evaluation.trial_recorder import TrialRecorder
from showharness.deploy.intervals import McNemarResult, wilson_interval
from showharness.deploy.policies import load_policy
from showharness.deploy.policies.scripted import ExpertPolicy, ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.tasks.pick_place import ITEMS

LIFT = "eval --rig sim-franka --task lift"


@settings(deadline=None)  # the first call imports scipy.stats
@given(st.integers(0, 200), st.integers(0, 200))
def test_the_interval_follows_wilsons_formula(successes, failures):
    if trials := successes + failures:
        z = NormalDist().inv_cdf(0.975)
        centre = (successes + z**2 / 2) / (trials + z**2)
        spread = z * math.sqrt(successes * failures / trials + z**2 / 4) / (trials + z**2)
        expected = centre - spread, centre + spread
        assert wilson_interval(successes, trials) == pytest.approx(expected)


@pytest.mark.slow
def test_each_episode_leaves_a_video(tmp_path):
    report = evaluate("sim-piper", "lift", "expert", range(5, 7), tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["successes"] == 2
    for trial in report.trials:
        with av.open(str(tmp_path / f"seed-{trial.seed}.mp4")) as video:
            frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        assert len(frames) == trial.steps + FPS
        assert abs(frames[0].astype(int) - frames[-1]).mean() > 5
    with pytest.raises(ShowHarnessError, match="other seeds"):
        evaluate("sim-piper", "lift", "expert", range(5, 6), tmp_path)


def test_running_out_of_steps_is_a_failure_with_its_reason():
    report = evaluate("sim-franka", "lift", "expert", range(2), max_steps=3)
    assert (report.successes, report.end_reasons) == (0, {"max_steps": 2})


def test_the_paired_test_counts_only_the_seeds_that_differ():
    first, second = dict.fromkeys(range(10), True), {seed: seed > 5 for seed in range(12)}
    assert McNemarResult.from_outcomes(first, second) == McNemarResult(
        10, 6, 0, pytest.approx(2 / 2**6)
    )


@pytest.fixture(scope="module")
def scripts():
    """A rig, and the expert's units on seed 0 for the item that is asked for and for another."""
    with open_rig("sim-franka", "pick-place") as rig:
        rig.cameras.clear()
        found = []
        for wrong in (False, True):
            session = Session(rig, 0)
            rig.simulator.task.item = next(
                item for item in ITEMS if (item != rig.simulator.task.item) == wrong
            )
            rollout([session], ExpertPolicy(rig, StepSize()))
            found.append([move.executed[0] for move in session.past])
        yield rig, *found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "units"),
    [
        (None, lambda right, wrong: right),
        ("wrong object", lambda right, wrong: wrong),
        ("drop", lambda right, _: [*right[: right.index("GRASP") + 2], "RELEASE", "DONE"]),
        ("missed grasp", lambda *_: ["GRASP", "MV_UP", "DONE"]),
        ("early DONE", lambda right, _: [*right[: right.index("GRASP") + 2], "DONE"]),
        ("dithering", lambda *_: ["MV_LEFT", "MV_RIGHT"] * 8),
        ("out of steps", lambda right, _: right[:-1]),
        ("stopped", lambda *_: ["MV_UP"] * 20),
    ],
)
def test_each_failure_is_given_its_cause(scripts, cause, units):
    rig, *known = scripts
    actions = [(Unit(unit),) for unit in units(*known)]
    session, loaded = Session(rig, 0), load_policy(ReplayPolicy(actions), rig)
    policy = loaded.driving([session])
    recorder = TrialRecorder(session, loaded, policy)
    rollout([session], policy, len(actions))
    assert recorder.make_record("", "").trial.cause == cause


@pytest.mark.slow
def test_tasks_and_shifts_each_get_a_group_and_each_trial_a_row(cli, tmp_path):
    flags = "stack --shift none Lighting+viewpoint --policy expert --against random --episodes 1"
    found = cli(f"{LIFT} {flags} --processes 1 --json --out", tmp_path)
    assert [(g["task"], g["shift"], g["successes"]) for g in found["groups"]] == [
        (task, shift, 1) for task in ("lift", "stack") for shift in ("none", "lighting+viewpoint")
    ]
    assert (found["against"]["successes"], found["paired"]["only_first"]) == (0, 4)
    with (tmp_path / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["success"] for row in rows] == ["True"] * 4 + ["False"] * 4
    assert all((tmp_path / row["video"]).is_file() for row in rows)


@pytest.mark.slow
def test_processes_and_interruptions_change_no_result(tmp_path, monkeypatch):
    asked, play, played = ("sim-franka", "lift", "random", range(10)), simulated._run_batch, []
    whole = evaluate(*asked, max_steps=4, processes=2)

    def failing(driver, batch, folder):
        played.append(batch.seeds)
        if len(played) == 2:
            raise KeyboardInterrupt
        return play(driver, batch, folder)

    monkeypatch.setattr(simulated, "_run_batch", failing)
    with pytest.raises(KeyboardInterrupt):
        evaluate(*asked, tmp_path, max_steps=4)
    assert json.loads((tmp_path / "report.json").read_text())["episodes"] == 8
    with pytest.raises(ShowHarnessError, match="another --max-steps"):
        evaluate(*asked, tmp_path, max_steps=5, resume=True)
    assert evaluate(*asked, tmp_path, max_steps=4, resume=True) == whole
    assert played[1:] == [(8, 9), (8, 9)]


def test_workers_end_with_a_command_that_is_killed(launch, tmp_path):
    flags = "--policy random --episodes 999 --max-steps 1 --processes 2 --out"
    program = launch(None, *f"{LIFT} {flags}".split(), tmp_path)
    program.until(lambda: any(tmp_path.glob("trials/*.json")))
    workers = psutil.Process(program.process.pid).children()
    program.process.kill()
    program.process.wait()
    assert workers
    program.until(lambda: not any(map(is_alive, workers)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_trial_is_kept_as_it_ends_and_never_without_its_plan(tmp_path, monkeypatch):
    asked, decide = ("sim-franka", "lift", "expert", range(3), tmp_path), ExpertPolicy.decide

    def failing(self, batch):
        if any(tmp_path.glob("trials/*.json")) and batch[0].past:
            raise KeyboardInterrupt
        return decide(self, batch)

    monkeypatch.setattr(ExpertPolicy, "decide", failing)
    with pytest.raises(KeyboardInterrupt):
        evaluate(*asked)
    assert json.loads((tmp_path / "report.json").read_text())["episodes"] == 1
    (tmp_path / "evaluation.json").unlink()
    with pytest.raises(ShowHarnessError, match=r"no evaluation\.json"):
        evaluate(*asked, resume=True)
    assert [file.name for file in tmp_path.glob("trials/*")] == ["seed-0.json"]


def test_offline_agreement_is_what_single_decisions_give(cli, adapter, lift_data, franka, tmp_path):
    found = cli("eval --json --policy", adapter, "--data", lift_data, "--out", tmp_path)
    policy = load_policy(adapter, franka, greedy=True).policy
    steps = [step for episode in read_episodes(lift_data) for step in episode.steps()]
    right = sum(policy.decide([step.observation])[0].action == step.action for step in steps)
    assert 0 < right < len(steps) == found["steps"]
    assert (found["accuracy"], found["learnt"]) == (right / len(steps), 3)
    assert sum(found["confusions"].values()) == len(steps) - right
    assert len((tmp_path / "trials.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{LIFT} --shift fog", "lighting"),
        (f"{LIFT} --resume", "needs the --out"),
        (f"{LIFT} --against expert", "same policy"),
        (f"{LIFT} --processes 0", "--processes must be"),
        (f"{LIFT} --data x", "Leave --rig out"),
        ("eval --data x", "scores a model"),
        ("eval", "Give --rig and --task"),
    ],
)
def test_flags_that_make_no_sense_are_refused(refusal, flags, message):
    assert message in refusal(f"{flags} --policy expert")


def test_a_version_1_evaluation_opens_whole(tmp_path):
    (played,) = TrialStore.read(FIXTURES / "evaluation-v1").records.values()
    assert (played.trial.seed, played.trial.cause, len(played.beats)) == (7, "out of steps", 2)
    out = shutil.copytree(FIXTURES / "evaluation-v1", tmp_path / "out")
    report = evaluate("sim-franka", "lift", "expert", range(7, 9), out, max_steps=2, resume=True)
    assert (report.episodes, report.trials[0]) == (2, played.trial)
