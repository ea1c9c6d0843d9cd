import json
import shutil
import subprocess
from itertools import product
from math import comb, prod

import numpy as np
import pytest
from pydantic import TypeAdapter
from stand_ins.hosted import RawReply, prompt_text, reply_in_turn, serve_chat_api
from tiny_models import FIXTURES

from showharness.deploy.batches import SeedBatch
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.policy_spec import PolicySpec
from showharness.files import read_json
from showharness.improve.evolve.folder import EvolutionPlan
from showharness.improve.evolve.promotion import MAX_CONFIRMATION_BLOCKS, judge_candidate
from showharness.improve.evolve.sim_runner import EpisodeResult, EpisodeStart, SimRunner

RULE = '[[rules]]\nproposes = "DONE"\nbelow = 0.08\ndo = ["MV_UP"]\n'


@pytest.mark.slow
def test_it_fixes_a_fault_resumes_after_a_kill_and_tests_once(evolve, cli, monkeypatch, tmp_path):
    played, play, out = [], SimRunner.run, tmp_path / "run"

    def counted(runner, harness, starts):
        if len(played) == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            raise KeyboardInterrupt
        played.append((harness.digest, [(s.seed, bool(s.failure)) for s in starts]))
        return play(runner, harness, starts)

    monkeypatch.setattr(SimRunner, "run", counted)
    with pytest.raises(SystemExit):
        evolve("--minutes", 1000)
    found = evolve("--minutes", 1000)
    assert len(set(map(repr, played))) == len(played)
    result, best = found["result"], found["candidates"][found["result"]["champion"]]
    assert (result["successes"], result["start_successes"]) == (3, 0)
    assert "early DONE" in best["hypothesis"]
    assert any(line.startswith("Probe") for line in best["evidence"])
    count = len(played)
    assert (evolve("--rounds", 20), len(played)) == (found, count)

    git = ["git", "-C", out / "history.git", "show", "champion:harness.toml"]
    assert subprocess.check_output(git, text=True) == (out / "harness.toml").read_text()
    run = "run --rig sim-franka --task lift --policy expert --json --harness"
    assert cli(run, out / "harness.toml")["success"]
    assert f"{best['number']}* Against early DONE" in cli("evolve log", out)


@pytest.mark.slow
@pytest.mark.parametrize(("probes", "verdict"), [(0, "no better"), (8, "unconfirmed")])
def test_a_budget_ends_the_search_and_the_start_is_still_tested(probes, verdict, evolve, refusal):
    summary = evolve("--episodes", 5, "--probes", probes)
    assert [c["verdict"] for c in summary["candidates"]] == ["start", verdict]
    found = summary["result"]
    assert (found["champion"], found["episodes"]) == (0, 3)
    assert (found["spent"]["episodes"], found["spent"]["probes"]) == (4, probes)
    assert "a different seed" in evolve("--seed", 5, run=refusal)
    assert "between 2 and" in evolve("--confirmation", 1, run=refusal)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--policy", "--proposer"])
def test_an_outage_is_not_scored_and_does_not_close_the_run(flag, evolve, refusal, tmp_path):
    with serve_chat_api() as server:
        server.answer = reply_in_turn(RawReply({}, 503, {"Retry-After": "999"}))
        assert "run again to resume" in evolve(flag, "openai:big", run=refusal)
    assert not (tmp_path / "run" / "closed.txt").exists()
    assert len([*(tmp_path / "run" / "played").iterdir()]) == (2 if flag == "--proposer" else 0)


@pytest.mark.slow
def test_the_winners_paths_lead_where_the_starts_did(evolve, tmp_path):
    (start := tmp_path / "start.toml").write_text('[hosted]\ntranscript = "told.jsonl"')
    evolve("--harness", start, "--rounds", 0)
    found = HarnessFile.read(tmp_path / "run" / "harness.toml").hosted_settings().transcript
    assert found.resolve() == tmp_path / "told.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.2, 0.5, 0.7])
def test_noise_is_promoted_in_at_most_5_percent_of_400_trials(chance):
    rng = np.random.default_rng(0)

    def promoted(gain, lead=None):
        def pair(block=None):
            return [(rng.random(32) < p).tolist() for p in (chance + gain, chance)]

        return judge_candidate(*(lead or pair()), pair)[0] == "promoted"

    assert sum(promoted(0) for _ in range(400)) <= 20
    assert sum(promoted(0, lead=([True], [False])) for _ in range(400)) <= 20
    assert sum(promoted(0.3) for _ in range(100)) > 60


@pytest.mark.slow
def test_noise_is_rare_exactly_and_not_only_in_a_sample():
    """Every way in which blocks can differ on one, three or five seeds each, with its chance."""
    for sizes in product((1, 3, 5), repeat=MAX_CONFIRMATION_BLOCKS):
        chance = 0
        for won in product(*(range(size + 1) for size in sizes)):
            wins = [[True] * k + [False] * (n - k) for n, k in zip(sizes, won, strict=True)]
            blocks = [(own, [not win for win in own]) for own in wins]
            if judge_candidate([True], [False], blocks.__getitem__)[0] == "promoted":
                chance += prod(map(comb, sizes, won)) / 2 ** sum(sizes)
        assert chance <= 0.05


def test_a_small_steady_gain_gets_the_seeds_to_show_it():
    block = [True] * 32, [False] * 2 + [True] * 30
    verdict, paired = judge_candidate([True], [False], lambda _: block)
    assert (verdict, paired.pairs) == ("promoted", 96)


def test_a_tie_keeps_the_champion_and_needs_no_confirmation():
    assert judge_candidate([True, False], [False, True], pytest.fail) == ("no better", None)


def call(tool, text="", number=0, steps=()):
    return {"tool": tool, "number": number, "steps": steps, "text": text}


@pytest.mark.slow
def test_a_models_malformed_and_forbidden_edits_are_refused_and_recorded(evolve, tmp_path):
    bad = {
        "not the JSON": "I would add a rule.",
        "tool:": call("shell", "ls"),
        "is refused": call("edit", "[guard"),
        "[limits] may not": call("edit", "[limits]\nfloor = -1"),
        "[hosted] may not": call("edit", "[hosted]\ntranscript = 'x'"),
        "model in [subtasks]": call("edit", "[subtasks]\nmodel = 'openai:x'"),
        "[reviewer]": call("edit", "[reviewer]"),
        "equal to 2": call("edit", "[adaptive_step]\nscale = 3"),
        "no key 'cube_x'": call("edit", RULE + "cube_x = 0"),
        "at most 8": call("edit", f"[[rules]]\ndo = {['MV_UP'] * 9}"),
        "seed 210000": call("probe", number=210_000),
        "no candidate 7": call("history", number=7),
        "scored already": call("submit", "Nothing"),
    }
    good = call("probe", number=200_000, steps=[["MV_UP"]]), call("edit", RULE), call("test")
    with serve_chat_api() as server:
        server.answer = reply_in_turn(*bad.values(), *good, call("submit", "It stops too low."))
        found = evolve("--proposer", "openai:big", "--rounds", 1, "--minutes", 1000)
    lines = (tmp_path / "run" / "refusals.jsonl").read_text().splitlines()
    for words, line in zip(bad, lines, strict=True):
        assert words in json.loads(line)["why"]
    assert [c["verdict"] for c in found["candidates"]] == ["start", "promoted"]
    spent = found["result"]["spent"]
    assert (spent["tokens"], spent["probes"]) == (100 * len(server.requests), 3)
    assert "red cube at" in prompt_text(server.requests[-1])


def test_a_version_1_run_opens_whole(cli, tmp_path):
    frozen, git = FIXTURES / "evolution-v1", ["git", f"--git-dir={tmp_path / 'history.git'}"]
    shutil.copytree(frozen, tmp_path, dirs_exist_ok=True)
    subprocess.run([*git, "init", "--quiet"], check=True)
    stream = (frozen / "history.fast-import").read_bytes()
    subprocess.run([*git, "fast-import", "--quiet"], input=stream, check=True)
    summary = cli("evolve log --json", tmp_path)
    assert summary["result"] == json.loads((frozen / "result.json").read_text())
    assert summary["candidates"][-1] == json.loads(
        subprocess.check_output([*git, "show", "champion:candidate.json"])
    )
    stored = (frozen / "evolution.json").read_text()
    plan = EvolutionPlan.model_validate_json(stored)
    assert plan.model_dump(mode="json", exclude_unset=True) == json.loads(stored)


@pytest.mark.slow
def test_a_stored_failure_of_either_version_is_probed_from_the_same_state():
    runner = SimRunner(SeedBatch("sim-franka", "lift", "none", ()), PolicySpec("expert"))
    folders = (FIXTURES / "evolution-played" / version for version in ("v1", "v2"))
    old, new = (
        read_json(TypeAdapter(EpisodeResult), folder / "episode.json") for folder in folders
    )
    assert old == new
    (probed,) = runner.run(HarnessFile(), [EpisodeStart(old.seed, old.failure)])
    tool = [round(metres, 3) for metres in old.failure.snapshot.setpoints[0][0][:3]]
    assert f"arm 0 at {tool}" in probed.state != old.state
    assert (
        read_json(
            TypeAdapter(EvolutionPlan), FIXTURES / "evolution-played/v2/evolution.json"
        ).version
        == 2
    )
