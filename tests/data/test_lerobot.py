"""What LeRobot would learn from an export. `make lerobot` opens one with the real package."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.data.exchange.exporting import export_dataset
from showharness.data.exchange.importing import import_rollouts
from showharness.data.exchange.lerobot_stats import safe_statistics
from showharness.data.schema import EpisodeHeader, EpisodeOutcome, Step
from showharness.data.store import prepare_dataset
from showharness.deploy.collect import collect
from showharness.types import ArmState, Move, Observation, Setup
from showharness.units import Unit

UP, LEFT, STILL = (Unit.MV_UP,), (Unit.MV_LEFT,), (Unit.STILL,)
SETUP = Setup(1, ("scene",))


def climb(folder, kinds, success=True, seed=0):
    """An arm that rises 2 cm a step from 0, but as each step's kind says."""
    header = EpisodeHeader(
        setup=SETUP, task_name="", seed=seed, outcome=EpisodeOutcome(success, "done")
    )
    height, past, steps = 0, (), []
    for number, kind in enumerate(kinds.split()):
        if kind in ("driven", "moved"):
            height, past = (height + 1, ()) if kind == "driven" else (height + 20, past)
        arm = ArmState((0.4, 0, height / 100, 1, 0, 0, 0), (), 0.08, False)
        seen = Observation("Rise", "", {"scene": np.full((8, 8, 3), number, "uint8")}, (arm,), past)
        result = kind if kind in ("refused", "blocked", "interrupted") else "ok"
        move = Move(STILL if kind == "refused" else UP, 0.02, 0.26, result)
        target = (0.4, 0, (height + 2 * (kind != "refused")) / 100, 1, 0, 0, 0)
        sources = {"plugin": "plugin", "policy": "policy"}
        source = "intervention" if kind in ("corrected", "advised") else sources.get(kind, "expert")
        label = LEFT if kind in ("noisy", "advised") else UP
        step = Step(number, seen, label, source, move, (target,), (False,))
        steps.append(replace(step, excluded=kind == "excluded"))
        height += {"refused": 0, "blocked": 1, "pushing": 1, "interrupted": 1}.get(kind, 2)
        past += (move,)
    prepare_dataset(folder, SETUP)
    EpisodeTable.from_steps("a", header, steps).write(folder / "data" / f"{seed}.parquet")


def exported(data, out):
    export_dataset(data, "lerobot", out)
    return [pd.read_parquet(file) for file in sorted(out.glob("data/*/*.parquet"))]


@pytest.mark.parametrize(
    ("kinds", "success", "expected"),
    [
        ("ok noisy plugin ok", True, [[0, 2, 4, 6, 8]]),
        ("ok refused ok", True, [[0, 2, 4]]),
        ("ok blocked pushing ok blocked", True, [[0, 2, 3, 4, 6]]),
        ("ok excluded ok", True, [[0, 2], [4, 6]]),
        ("ok interrupted ok", True, [[0, 2], [3, 5]]),
        ("ok driven ok", True, [[0, 2], [3, 5, 7]]),
        ("ok moved", True, [[0, 2], [22, 24]]),
        ("policy plugin policy corrected", True, [[6, 8]]),
        ("policy corrected corrected advised plugin corrected", False, [[2, 4, 6], [10, 12]]),
    ],
)
def test_each_action_leads_to_the_next_state(kinds, success, expected, tmp_path):
    """Each list is an exported episode: its first height, and then where each action goes."""
    climb(tmp_path / "data", kinds, success)
    episodes = exported(tmp_path / "data", tmp_path / "out")
    for frames, heights in zip(episodes, expected, strict=True):
        assert [round(100 * state[2]) for state in frames["observation.state"]] == heights[:-1]
        assert [round(100 * action[2]) for action in frames["action"]] == heights[1:]


def test_steps_that_are_not_frames_come_back_in_place(tmp_path):
    climb(
        tmp_path / "data", "ok blocked plugin refused policy corrected interrupted driven blocked"
    )
    exported(tmp_path / "data", tmp_path / "out")
    import_rollouts(tmp_path / "out", tmp_path / "back")
    before, after = (pd.read_parquet(tmp_path / name / "data") for name in ("data", "back"))
    pd.testing.assert_frame_equal(after.assign(episode_id="a"), before)


def test_a_noisy_demonstration_is_exported_whole(franka, tmp_path):
    collect(franka, range(1), tmp_path / "data", noise=0.3)
    steps = read_episodes(tmp_path / "data")[0].steps(pictures=False)
    (frames,) = exported(tmp_path / "data", tmp_path / "out")
    states, actions = np.stack(frames["observation.state"]), np.stack(frames["action"])
    assert np.abs(states[1:, :3] - actions[:-1, :3]).max() < 0.006
    ran = [step for step in steps if step.move.result != "refused"]
    assert list(frames["units"]) == [step.move.executed[0] for step in ran]
    assert list(frames["label"]) == [step.action[0] for step in ran] != list(frames["units"])


def normalised(values, figures):
    """By each of LeRobot's four modes."""
    stats = {name: np.array(figure) for name, figure in figures.items()}
    yield (values - stats["mean"]) / (stats["std"] + 1e-8)
    for low, high in (("min", "max"), ("q01", "q99"), ("q10", "q90")):
        width = stats[high] - stats[low]
        yield 2 * (values - stats[low]) / np.where(width == 0, 1e-8, width) - 1


def test_a_dimension_that_never_varies_is_normalised_to_nothing(lift_data, tmp_path):
    episodes = exported(lift_data, tmp_path)
    whole = json.loads((tmp_path / "meta/stats.json").read_text())
    first = pd.read_parquet(tmp_path / "meta/episodes").iloc[0]
    for name in ("observation.state", "action"):
        values = np.concatenate([np.stack(frames[name]) for frames in episodes])
        own = {figure: first[f"stats/{name}/{figure}"] for figure in whole[name]}
        for figures in (whole[name], own):
            assert all(np.abs(v[:, 3:7]).max() < 0.05 for v in normalised(values, figures))
        assert whole[name]["std"][:3] == pytest.approx(values[:, :3].std(axis=0), rel=1e-4)


def test_a_rare_turn_is_not_normalised_to_millions():
    values = np.array([[0]] * 199 + [[0.5]])
    assert all(abs(v).max() < 20 for v in normalised(values, safe_statistics(values, 200, 0.13)))


def test_heights_from_the_table_are_not_mixed_with_others(refusal, tmp_path):
    for seed in (0, None):
        climb(tmp_path / "data", "ok", seed=seed)
    message = refusal("data export --format lerobot", tmp_path / "data", "--out", tmp_path / "out")
    assert "--table-height" in message
