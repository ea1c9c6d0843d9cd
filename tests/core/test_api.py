"""The two promises: the documented interface stays, and stored files stay readable."""

import importlib
import inspect
import re
from pathlib import Path

import pyarrow.parquet as pq
from tiny_models import FIXTURES

import showharness
from showharness.data.episodes import read_episodes
from showharness.vlm.manifest import Manifest

API = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
ROWS = re.findall(r"^\| `(showharness[\w.]*)` \| `([\w.]+)(?:\((.*?)\))?`", API, re.MULTILINE)


def test_everything_in_the_manual_exists_with_those_parameters():
    assert len(ROWS) > 20
    for module, name, parameters in ROWS:
        thing = importlib.import_module(module)
        for part in name.split("."):
            thing = getattr(thing, part)
        if parameters:
            documented = parameters.split(", ")
            actual = [p for p in inspect.signature(thing).parameters if p != "self"]
            assert actual[: len(documented)] == documented, name


def test_everything_exported_is_in_the_manual():
    assert set(showharness.__all__) == {
        name.split(".")[0] for module, name, _ in ROWS if module == "showharness"
    }


def test_a_version_1_dataset_opens_whole():
    (episode,) = read_episodes(FIXTURES / "dataset-v1")
    first, last = episode.steps()
    assert (episode.header.task_name, episode.header.seed) == ("lift", 7)
    assert episode.header.outcome.end_reason == "done"
    assert (first.action, first.move.executed, last.action) == (("MV_LEFT",), ("MV_UP",), ("DONE",))
    assert last.observation.past == (first.move,)
    assert first.observation.images["wrist"].shape == (256, 256, 3)


def test_a_version_1_alpaca_export_opens_whole(cli, tmp_path):
    cli("data import", FIXTURES / "alpaca-v1", "--out", tmp_path)
    (imported,), (original,) = read_episodes(tmp_path), read_episodes(FIXTURES / "dataset-v1")
    assert pq.read_table(imported.path).to_pylist() == pq.read_table(original.path).to_pylist()
    assert (imported.header.seed, imported.header.outcome.success) == (7, True)


def test_a_version_1_manifest_opens_whole():
    text = (FIXTURES / "manifest-v1.json").read_text()
    assert Manifest.model_validate_json(text).model_dump_json(indent=2) + "\n" == text


def test_a_version_1_adapter_keeps_its_digest():
    """Evaluations resume, and a reviewer finds its memory, by this."""
    names = {"manifest-v1.json": "ae44de80e3545b9b", "manifest-v1-short.json": "97669f74d688f9fc"}
    for name, digest in names.items():
        manifest = Manifest.model_validate_json((FIXTURES / name).read_text())
        assert manifest.identity() == digest
