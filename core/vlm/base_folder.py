"""A base model that is a local folder. Its files may change, and its path is private."""

import hashlib
import os
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.files import file_digest, write_file
from showharness.text import read_text
from showharness.vlm.manifest import Manifest

MODEL_FILES = ("*.safetensors", "config.json", "*processor_config.json", "tokenizer.json")


def cache_root() -> Path:
    from huggingface_hub.constants import HF_HOME

    return Path(os.environ.get("SHOWHARNESS_CACHE") or Path(HF_HOME) / "showharness")


def fingerprint(model: str) -> str | None:
    """Of the files that decide a model's answers. A Hub id has none, as its commit is pinned."""
    if not (folder := Path(model)).is_dir():
        return None
    files = sorted(path for name in MODEL_FILES for path in folder.glob(name))
    digests = (file_digest(path) for path in files if not path.name.startswith("."))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:32]


def require_same_base(manifest: Manifest, model: str) -> None:
    if manifest.base_fingerprint and manifest.base_fingerprint != fingerprint(model):
        raise ShowHarnessError(
            f"The model in {model} is not the one that the adapter was trained on: its weights, "
            "configuration or tokenizer differ. Put that model back, or train again."
        )


def without_local_path(manifest: Manifest) -> Manifest:
    """For sharing. The path stays in this machine's cache, so the adapter still runs here."""
    if not (folder := Path(manifest.base_model)).is_absolute():
        return manifest
    if known := manifest.base_fingerprint or fingerprint(manifest.base_model):
        _path_file(known).parent.mkdir(parents=True, exist_ok=True)
        write_file(_path_file(known), manifest.base_model)
    changes = {"version": 2, "base_model": f"./{folder.name}", "base_fingerprint": known}
    return manifest.model_copy(update=changes)


def locate_base(manifest: Manifest) -> str:
    """The Hub id or the folder to load."""
    if not manifest.base_model.startswith("./"):
        return manifest.base_model
    if (folder := Path(manifest.base_model)).is_dir():
        return str(folder.resolve())
    if manifest.base_fingerprint and (file := _path_file(manifest.base_fingerprint)).is_file():
        return read_text(file).rstrip("\n")
    raise ShowHarnessError(
        f"The adapter was trained on a local model, {folder.name}. Put that folder, or a link to "
        "it, in the current folder."
    )


def _path_file(model_fingerprint: str) -> Path:
    return cache_root() / "base-folders" / model_fingerprint
