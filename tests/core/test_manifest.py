"""An adapter's identity never changes: evaluations resume, and reviewers find memories, by it."""

import pytest
from tiny_models import FIXTURES

from showharness.vlm.manifest import WEIGHTS_FILE, Manifest


def read_fixture(name):
    return Manifest.model_validate_json((FIXTURES / name).read_text())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / WEIGHTS_FILE).write_bytes(b"weights")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "without_weights", "with_weights"),
    [
        ("manifest-v1.json", "ae44de80e3545b9b", "ae44de80e3545b9b"),
        ("manifest-v1-short.json", "97669f74d688f9fc", "97669f74d688f9fc"),
        ("manifest-v2.json", "7d1320051a3564db", "717fe0dc97342495"),
    ],
)
def test_a_stored_adapter_keeps_its_identity(name, without_weights, with_weights, folder):
    manifest = read_fixture(name)
    assert (manifest.identity(), manifest.identity(folder)) == (without_weights, with_weights)


def test_a_manifest_with_no_optional_field_keeps_its_identity(folder):
    """This fails if a field is added that is written even when it has its default."""
    stored = read_fixture("manifest-v2.json")
    manifest = Manifest(
        base_model=stored.base_model, arms=1, step_m=0.02, step_rad=0.25, prompt=stored.prompt
    )
    assert manifest.identity(folder) == "64a6cb08a9a5d64c"
