"""Episodes whose pictures do not fit in one row group. benchmarks/long_episodes.py times them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from showharness import ShowHarnessError
from showharness.data import editing, store
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.data.schema import picture_files


@pytest.fixture
def long(lift_data, tmp_path, monkeypatch):
    """A real rig's episode of 16 MB, whose every picture differs, in row groups of 1 MB."""
    monkeypatch.setattr(store, "BYTES_PER_ROW_GROUP", 1_000_000)
    original, rng = read_episodes(lift_data)[0], np.random.default_rng(0)
    steps = []
    for step in (original.steps(pictures=False) * 10)[:40]:
        pictures = rng.integers(256, size=(2, 256, 256, 3), dtype=np.uint8)
        images = dict(zip(original.header.setup.cameras, pictures, strict=True))
        steps.append(replace(step, observation=replace(step.observation, images=images)))
    store.create_dataset(data := tmp_path / "data")
    table = EpisodeTable.from_steps("a", original.header, steps).with_header(task_name="")
    EpisodeTable.from_steps("b", table.header, steps[:1]).write(data / "data" / "b.parquet")
    return table.write(data / "data" / "a.parquet")


def test_pictures_come_back_in_any_order_and_after_an_edit(long):
    stored = [cell["bytes"] for cell in pq.read_table(long.path)["image_wrist"].to_pylist()]
    steps = long.steps()
    for index in np.random.default_rng(0).permutation(40):
        assert picture_files(steps[index])["wrist"] == stored[index]
    trimmed, _ = editing.trim(long, slice(7, 31))
    assert [picture_files(step)["wrist"] for step in trimmed.steps()] == stored[7:31]
    with pytest.raises(ShowHarnessError, match="edited while in use"):
        [step.observation.images["wrist"] for step in steps]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "data info {data}",
        "data merge {data} --out {out}",
        "data split {data} --out {out}",
        "data view {data} --video {out}.mp4",
        "data export {data} --format alpaca --out {out}",
        "data export {data} --format lerobot --out {out}",
    ],
)
def test_a_command_holds_only_a_part_of_the_pictures(cli, long, tmp_path, command):
    assert peak_bytes(cli, command, tmp_path) < long.path.stat().st_size / 3


@pytest.mark.slow
def test_a_lerobot_import_holds_only_a_part_of_the_pictures(cli, long, tmp_path, monkeypatch):
    # Reading a JSON file reserves memory up to this limit. It is never used, but it is counted.
    monkeypatch.setattr("showharness.data.exchange.source_files.MAX_JSON_BYTES", 1_000_000)
    cli("data export --format lerobot", tmp_path / "data", "--out", export := tmp_path / "export")
    peak = peak_bytes(cli, f"data import {export} --out {{out}}", tmp_path)
    assert peak < long.path.stat().st_size / 3


def peak_bytes(cli, command, tmp_path):
    cli(command.format(data=tmp_path / "data", out=tmp_path / "imports-are-not-counted"))
    tracemalloc.start()
    try:
        cli(command.format(data=tmp_path / "data", out=tmp_path / "out"))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
