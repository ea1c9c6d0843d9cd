"""What is read from a dataset is what was recorded there, or an error."""

import random
import shutil

import datasets
import pyarrow.parquet as pq
import pytest
from tiny_models import FIXTURES

from showharness import Decision, ShowHarnessError, Unit
from showharness.data import editing
from showharness.data.bin import delete_episodes
from showharness.data.copying import merge_datasets
from showharness.data.episodes import Episode, read_episodes
from showharness.data.journal import recover_episodes
from showharness.data.schema import picture_files, to_row
from showharness.deploy.session import Session


def record(rig, folder, unit):
    (session := Session(rig, out=folder)).step(Decision((unit,), "human"))
    session.finish("done", success=True)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The documented call, with one cache for all calls, as a user has."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda folder, **more: list(
        datasets.load_dataset(str(folder), split="train", **more)["action"]
    )


def test_load_dataset_follows_the_folder_and_not_its_name(load, franka, tmp_path):
    record(franka, monday := tmp_path / "monday" / "my-data", Unit.MV_UP)
    assert load(monday) == [["MV_UP"]]
    record(franka, monday, Unit.MV_LEFT)
    assert load(monday) == [["MV_UP"], ["MV_LEFT"]]
    record(franka, tuesday := tmp_path / "tuesday" / "my-data", Unit.GRASP)
    assert load(tuesday) == [["GRASP"]]
    delete_episodes(monday, ["0"])
    assert load(monday) == [["MV_LEFT"]]
    (monday / "train.txt").write_text("my notes")
    assert load(monday, data_dir="data") == [["MV_LEFT"]]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "write",
    [
        lambda data: merge_datasets([FIXTURES / "dataset-v1"], data),
        lambda data: editing.relabel(read_episodes(data)[0], "Other"),
        lambda data: delete_episodes(data, ["0"]),
    ],
)
def test_a_version_1_card_is_fixed_by_any_write_and_keeps_its_edits(write, newline, tmp_path):
    card = shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data") / "README.md"
    card.write_text(card.read_text() + "Données de Léa\n", "utf-8-sig", newline=newline)
    write(card.parent)
    text = card.read_text("utf-8-sig")
    assert text.startswith("---\ntask_categories: [robotics]\ntags: [showharness]\n---\n")
    assert text.endswith("Données de Léa\n")


@pytest.mark.slow
def test_no_flipped_bit_is_read_as_other_data(tmp_path):
    """The file is mostly labels, page headers and footer, which a picture's own checks miss."""

    def stored(steps):
        return [(to_row("", 0, step), dict(picture_files(step))) for step in steps]

    data = shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data")
    episode = editing.mark_outcome(read_episodes(data)[0], success=True)
    whole, rows, refused = episode.path.read_bytes(), stored(episode.steps()), 0
    poses = next(
        c
        for c in pq.read_metadata(episode.path).row_group(0).to_dict()["columns"]
        if c["path_in_schema"].startswith("state_pose")
    )
    page_header = range(8 * poses["data_page_offset"], 8 * (poses["data_page_offset"] + 26))
    for bit in (*page_header, *random.Random(0).sample(range(8 * len(whole)), 1000)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        episode.path.write_bytes(damaged)
        try:
            read = Episode.open(episode.path)
            assert (read.header, stored(read.steps())) == (episode.header, rows), bit
        except ShowHarnessError:
            refused += 1
    assert refused > 1100


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(
    "command",
    ["data merge", "data split", "data export --format alpaca", "data export --format lerobot"],
)
def test_a_zeroed_block_is_not_passed_on(command, has_checksums, lift_data, refusal, tmp_path):
    episode = read_episodes(data := shutil.copytree(lift_data, tmp_path / "data"))[1]
    if not has_checksums:  # as 0.1.0, or a user's own script, writes it
        rows = pq.read_table(episode.path)
        pq.write_table(rows.replace_schema_metadata(episode.table().schema.metadata), episode.path)
    first_picture = episode.steps()[0].observation.images.files["scene"]
    with episode.path.open("r+b") as file:
        file.seek(file.read().index(first_picture[2000:2030]))
        file.write(bytes(4096))
    assert episode.id in refusal(command, data, "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out/**/*.parquet"))


def test_a_journal_is_recovered_only_up_to_a_damaged_picture(franka, tmp_path):
    session = Session(franka, out=tmp_path / "live")
    for _ in range(2):
        session.step(Decision((Unit.MV_UP,)))
    (journal,) = shutil.copytree(tmp_path / "live", tmp_path / "crashed").glob(".journal/*.arrows")
    session.discard()
    with journal.open("r+b") as file:
        file.seek(file.read().rindex(b"IEND") - 1000)
        file.write(bytes(512))
    assert recover_episodes(tmp_path / "crashed") == 1
    assert len(read_episodes(tmp_path / "crashed")[0].steps()) == 1


@pytest.mark.parametrize("command", ["data merge", "data split", "data export --format lerobot"])
def test_no_copy_is_put_where_load_dataset_would_read_it_too(command, refusal, tmp_path):
    data = shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data")
    assert "inside the dataset" in refusal(command, data, "--out", data / "copy")
