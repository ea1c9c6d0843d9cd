"""`train.toml` repeats a run, the manifest records what made it, and `--estimate` only times it."""

import shutil
import tomllib
from dataclasses import fields
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from showharness import __version__
from showharness.cli.main import main
from showharness.train import step_memory
from showharness.train.config import resolve_settings
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.repeating import train_file_text
from showharness.train.resuming import find_earlier_run
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.train.training_run import TrainingRun
from showharness.vlm.manifest import Manifest, weights_digest

pytestmark = pytest.mark.slow


def test_the_file_repeats_the_run_and_notices_changed_data(
    cli, capsys, lift_data, smolvlm, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    data, first = shutil.copytree(lift_data, tmp_path / "data"), tmp_path / "first"
    flags = "--max-steps 4 --batch-size 8 --picture-size 64 --validation 0.34 --threads 2"
    cli(f"train --data data --out first --overwrite {flags} --model", smolvlm)
    written = tomllib.loads((first / "train.toml").read_text())
    left_out = {flag.name for flag in fields(TrainSettings)} - {
        key.replace("-", "_") for key in written
    }
    unused = {"intervention_share", "from_adapter", "base_model"}
    assert left_out == {"out", "overwrite", "resume", *unused}

    # The repeat has another folder, an empty cache, no free memory and other defaults.
    monkeypatch.chdir(data)
    monkeypatch.setenv("SHOWHARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(step_memory, "free_bytes", lambda _: 0)
    monkeypatch.setattr("showharness.train.config.SMALL_RECIPE", {"learning_rate": 0.1})
    repeat = "--config", first / "train.toml", "--out"
    assert not cli("train --json", *repeat, again := tmp_path / "again")["data_changed"]
    assert weights_digest(again) == weights_digest(first)
    assert Manifest.read(again).identity(again) == Manifest.read(first).identity(first)
    assert Manifest.read(again).provenance.threads == 2

    cli("data relabel", data, 0, "--task", "Raise the cube.")
    main(["train", *map(str, repeat), str(tmp_path / "changed"), "--max-steps", "0"])
    assert all("The data changed" in text for text in capsys.readouterr())


def test_the_file_resumes_a_run_whose_time_is_summed(cli, quick, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingRun, "seed_dropout", Mock(side_effect=[None, KeyboardInterrupt]))
        train(quick)
    resume = "--config", quick.out / "train.toml", "--out", quick.out
    assert cli("train --resume --estimate --json", *resume)["steps"] == 2
    before, text = Manifest.read(quick.out).provenance, (quick.out / "train.toml").read_text()
    for module in ("trainer", "provenance"):  # so that the second start adds no time
        monkeypatch.setattr(f"showharness.train.{module}.time", Mock(monotonic=lambda: 0))
    assert cli("train --resume --json", *resume)["steps"] == 3
    made = Manifest.read(quick.out).provenance
    assert (made.seconds, made.resumes, made.precision) == (before.seconds, 1, "float32")
    assert (made.versions["showharness"], made.versions["torch"]) == (
        __version__,
        torch.__version__,
    )
    assert (quick.out / "train.toml").read_text() == text
    card = (quick.out / "README.md").read_text()
    assert made.device in card
    assert Manifest.read(quick.out).data_digest in card


def test_a_hub_model_is_pinned_and_a_parent_is_kept(cli, adapter, lift_data, tmp_path):
    on_hub = Manifest.read(adapter).model_copy(update={"base_model": "a/b", "base_revision": "c"})
    text = train_file_text(resolve_settings(TrainSettings(lift_data, tmp_path)), on_hub)
    assert tomllib.loads(text)["model"] == "a/b@c"
    child = train(TrainSettings(lift_data, tmp_path / "a", from_adapter=adapter, max_steps=0))
    cli("train --config", tmp_path / "a/train.toml", "--out", tmp_path / "b")
    assert Manifest.read(tmp_path / "b").identity() == child.identity()


def test_only_our_own_file_may_be_in_a_new_runs_folder(adapter, quick, refusal):
    quick.out.mkdir()
    file = Path(shutil.copy(adapter / "train.toml", quick.out))
    assert find_earlier_run(quick) is None
    file.write_text("seed = 1")
    assert "would replace your" in refusal("train --data", quick.data, "--out", quick.out)


def test_an_estimate_counts_as_the_run_does_and_leaves_nothing(cli, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOWHARNESS_CACHE", str(tmp_path / "cache"))
    encoded, write = [], FeatureCache.write
    monkeypatch.setattr(
        FeatureCache, "write", lambda *given: (encoded.extend(given[2]), write(*given))
    )
    line = f"train --model {quick.model} --data {quick.data} --out {quick.out} --json --epochs 1"
    line += " --picture-size 64 --validation 0.34 --mirror on"
    cold = cli(line, "--estimate")
    features = tmp_path / "cache/features"
    assert 0 < len(encoded) < cold["pictures_to_encode"]
    assert not quick.out.exists()
    assert not list(features.iterdir())
    assert cold["minutes"] == pytest.approx(sum(cold["minutes_by_stage"].values()))

    assert cli(line)["steps"] == cold["steps"]
    cached = sum(file.stat().st_size for file in features.iterdir())
    assert cached == pytest.approx(1e9 * cold["cache_gb"])
    warm = cli(line, "--estimate")
    assert (warm["pictures_to_encode"], warm["cache_gb"]) == (0, cold["cache_gb"])
