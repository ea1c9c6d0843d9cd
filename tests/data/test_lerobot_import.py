"""Importing LeRobot's format. The changes to an export imitate what LeRobot 0.7's tools write."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from tiny_models import FIXTURES

from showharness.data.episodes import read_episodes
from showharness.data.exchange import lerobot_files
from showharness.data.exchange.importing import import_rollouts

EXTRAS = "showharness/episodes.jsonl"
FIRST, SECOND = (f"data/chunk-000/file-00{number}.parquet" for number in (0, 1))


@pytest.fixture
def export(tmp_path, monkeypatch):
    """An episode in three segments, with an excluded and a refused step, and a failed episode.

    The fixture lacks the statistics and `meta/episodes`, which are large and which we do not read.
    """
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FIXTURES / "lerobot-v1", tmp_path / "export")


def edit_json(path, change):
    first, *others = (
        path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    )
    change(content := json.loads(first))
    path.write_text("\n".join([json.dumps(content), *others]))


def cause(source):
    (text,) = import_rollouts(source, Path("back")).bad.values()
    return text


def test_a_version_1_export_opens_whole(export):
    assert import_rollouts(export, Path("back")).episodes == 2
    whole, failed = read_episodes("back")
    steps = whole.steps()
    assert (whole.id, whole.header.seed, failed.header.outcome.success) == ("0", 0, False)
    assert [len(step.observation.past) for step in steps] == [0, 1, 2, 3, 4, 0]
    assert [whole.skip_reason(step) for step in steps[1:4]] == [None, "excluded", "refused"]
    assert (steps[1].action, steps[1].move.executed) == (("MV_LEFT",), ("MV_UP",))
    assert [step.observation.images["scene"][0, 0, 0] for step in steps] == list(range(6))


def test_an_instruction_changed_with_lerobot_is_imported(export):
    tasks = pd.DataFrame({"task_index": [0, 1]}, pd.Index(["Fall", "Go  up"], name="task"))
    tasks.to_parquet(export / "meta/tasks.parquet")
    for file in export.glob("data/*/*"):
        pd.read_parquet(file).assign(task_index=1).to_parquet(file, index=False)
    import_rollouts(export, Path("back"))
    tasks = [set(episode.table()["task"].to_pylist()) for episode in read_episodes("back")]
    assert tasks == [{"Go up"}, {"Rise"}]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("meta/info.json", lambda info: info.update(total_episodes=2), "changed after the export"),
        (EXTRAS, lambda line: line.update(version=2), "upgrade"),
        (EXTRAS, lambda line: line.update(id="../a"), "id: String should match"),
        (EXTRAS, lambda line: line["rows"].pop(), "lacks some of this episode's rows"),
        (EXTRAS, lambda line: line["rows"][2].update(image_scene="../a.png"), "outside the folder"),
    ],
)
def test_changed_metadata_is_refused(export, file, change, message):
    edit_json(export / file, change)
    assert message in cause(export)


def test_changed_frames_are_refused(export, monkeypatch):
    shutil.copy(export / SECOND, export / FIRST)
    assert "were changed after the export" in cause(export)
    (export / FIRST).write_bytes(b"PAR1")
    assert "Copy it again" in cause(export)
    assert [episode.id for episode in read_episodes("back")] == ["1"]
    monkeypatch.setattr(lerobot_files, "MAX_ROW_GROUP_BYTES", 10)
    assert "row group of over" in cause(export)


def test_other_lerobot_datasets_are_refused_with_the_cause(export):
    shutil.rmtree(export / "showharness")
    assert "delete, split or merge" in cause(export)
    edit_json(export / "meta/info.json", lambda info: info["features"].pop("label"))
    assert "from showharness 0.1.0" in cause(export)
    edit_json(export / "meta/info.json", lambda info: info["features"].pop("units"))
    assert "cannot become units" in cause(export)
    assert not Path("back").exists()
