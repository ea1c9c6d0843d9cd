"""Handles a base model that is a local folder, and not a repository on the Hub.

Such a folder causes two problems. Its files may change after training, so the adapter's manifest
(see `manifest.py`) stores a fingerprint, which is a hash of those files. And its path may be
private, so a shared manifest names the folder only as `./NAME`.
"""

import hashlib
import os
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.files import file_digest, write_text_atomically
from showharness.text import read_text
from showharness.vlm.manifest import Manifest

FINGERPRINTED_FILES = ("*.safetensors", "config.json", "*processor_config.json", "tokenizer.json")
"""Glob patterns of the files that determine a model's answers."""


def cache_root() -> Path:
    """Return our cache folder: SHOWHARNESS_CACHE, or else a folder in Hugging Face's cache."""
    from huggingface_hub.constants import HF_HOME

    return Path(os.environ.get("SHOWHARNESS_CACHE") or Path(HF_HOME) / "showharness")


def model_fingerprint(model: str) -> str | None:
    """Return a hash of a local model's files, or None for a Hub id, which a commit identifies."""
    folder = Path(model)
    if not folder.is_dir():
        return None
    files = sorted(path for pattern in FINGERPRINTED_FILES for path in folder.glob(pattern))
    digests = (file_digest(path) for path in files if not path.name.startswith("."))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:32]


def require_same_base(manifest: Manifest, model: str) -> None:
    """Refuse a local base model whose files have changed since the adapter was trained."""
    if manifest.base_fingerprint and manifest.base_fingerprint != model_fingerprint(model):
        raise ShowHarnessError(
            f"The model in {model} is not the one that the adapter was trained on: its weights, "
            "configuration or tokenizer differ. Put that model back, or train again."
        )


def without_local_path(manifest: Manifest) -> Manifest:
    """Return a manifest that is safe to share: its local base model is named only as `./NAME`.

    The full path is saved in this machine's cache, so that the shared adapter still runs here.
    """
    folder = Path(manifest.base_model)
    if not folder.is_absolute():
        return manifest
    base_fingerprint = manifest.base_fingerprint or model_fingerprint(manifest.base_model)
    if base_fingerprint:
        file = _saved_path_file(base_fingerprint)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomically(file, manifest.base_model)
    changes = {"version": 2, "base_model": f"./{folder.name}", "base_fingerprint": base_fingerprint}
    return manifest.model_copy(update=changes)


def locate_base_model(manifest: Manifest) -> str:
    """Return the Hub id or the folder of an adapter's base model.

    A model named `./NAME` is looked for in the current folder, and then at its saved path.
    """
    if not manifest.base_model.startswith("./"):
        return manifest.base_model
    folder = Path(manifest.base_model)
    if folder.is_dir():
        return str(folder.resolve())
    if manifest.base_fingerprint:
        file = _saved_path_file(manifest.base_fingerprint)
        if file.is_file():
            return read_text(file).rstrip("\n")
    raise ShowHarnessError(
        f"The adapter was trained on a local model, {folder.name}. Put that folder, or a link to "
        "it, in the current folder."
    )


def _saved_path_file(base_fingerprint: str) -> Path:
    """Return the cache file that holds the path of the model with this fingerprint."""
    return cache_root() / "base-folders" / base_fingerprint
