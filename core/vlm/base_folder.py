"""Finds the folder that holds an adapter's base model, and identifies the model by its files.

A folder may move or change after training, so the adapter's manifest (see `manifest.py`) stores a
fingerprint, which is a hash of the model's files. And its path may be private, so a shared manifest
names the folder only as `./NAME`.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.files import write_text_atomically
from showharness.hub import is_hub_id, split_revision
from showharness.text import read_text
from showharness.vlm.digest_cache import cached_file_digest
from showharness.vlm.manifest import MERGED_WEIGHTS_FILE, Manifest

CONFIG_FILE = "config.json"
FINGERPRINTED_FILES = (CONFIG_FILE, "*processor_config.json", "tokenizer.json")
"""Glob patterns of the files that determine a model's answers, beside its weights."""
WEIGHTS_INDEX_FILE = "model.safetensors.index.json"


def cache_root() -> Path:
    """Return our cache folder: SHOWHARNESS_CACHE, or else a folder in Hugging Face's cache."""
    from huggingface_hub.constants import HF_HOME

    return Path(os.environ.get("SHOWHARNESS_CACHE") or Path(HF_HOME) / "showharness")


def model_fingerprint(model: str, commit: str | None = None) -> str | None:
    """Return a hash of a model's files, or None if they are not on this machine.

    The hash does not depend on where the files are, or on the device and the precision that the
    model is loaded with.

    Args:
        model: A folder or a Hub id.
        commit: For a Hub id, a commit that has been downloaded.
    """
    folder = _folder_of(model, commit)
    if folder is None:
        return None
    others = (path for pattern in FINGERPRINTED_FILES for path in folder.glob(pattern))
    files = sorted([*_weight_files(folder), *others])
    cache = cache_root() / "digests"
    digests = (cached_file_digest(path, cache) for path in files if not path.name.startswith("."))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:32]


def _weight_files(folder: Path) -> list[Path]:
    """Return the weights that transformers loads. A repository may have other copies too."""
    if (folder / MERGED_WEIGHTS_FILE).is_file():
        return [folder / MERGED_WEIGHTS_FILE]
    index = folder / WEIGHTS_INDEX_FILE
    index_text = read_text(index) if index.is_file() else ""
    return [path for path in folder.glob("*.safetensors") if f'"{path.name}"' in index_text]


def without_local_path(manifest: Manifest) -> Manifest:
    """Return a manifest that is safe to share: its local base model is named only as `./NAME`.

    The full path is saved in this machine's cache, so that the shared adapter still runs here.
    """
    folder = Path(manifest.base_model)
    if not folder.is_absolute():
        return manifest
    base_fingerprint = manifest.base_fingerprint or model_fingerprint(manifest.base_model)
    if base_fingerprint and folder.is_dir():
        file = _saved_path_file(base_fingerprint)
        with suppress(OSError):  # a shared cache may be read-only
            file.parent.mkdir(parents=True, exist_ok=True)
            write_text_atomically(file, manifest.base_model)
    changes = {"version": 2, "base_model": f"./{folder.name}", "base_fingerprint": base_fingerprint}
    return manifest.model_copy(update=changes)


def locate_base_model(manifest: Manifest, base_model: str | None = None) -> str:
    """Return the Hub id or the absolute folder of an adapter's base model.

    `base_model` is the value of --base-model, which overrides the manifest. A model that the
    manifest names as `./NAME` is looked for in the current folder, and then at its saved path.
    """
    if base_model:
        return _locate_given_model(base_model)
    folder = Path(manifest.base_model)
    is_shared = manifest.base_model.startswith("./")
    if not (is_shared or folder.is_absolute()):
        return manifest.base_model
    if folder.is_dir():
        return str(folder.resolve() if is_shared else folder)
    if is_shared and manifest.base_fingerprint:
        file = _saved_path_file(manifest.base_fingerprint)
        saved_path = read_text(file).rstrip("\n") if file.is_file() else ""
        if saved_path and Path(saved_path).is_dir():
            return saved_path
    raise ShowHarnessError(
        f"The adapter was trained on a local model, {folder}, and that folder is not here. Give "
        "the model's folder or Hub id with --base-model."
    )


def _locate_given_model(base_model: str) -> str:
    folder = Path(base_model).expanduser()
    if (folder / CONFIG_FILE).is_file():
        return str(folder.resolve())
    if is_hub_id(folder) and not base_model.startswith("."):
        return base_model
    problem = f"has no {CONFIG_FILE}" if folder.is_dir() else "is not a folder"
    raise ShowHarnessError(
        f"--base-model {base_model} {problem}. Give the folder or Hub id of the model that the "
        "adapter was trained on."
    )


def _folder_of(model: str, commit: str | None) -> Path | None:
    """Return a model's own folder, or the folder of its commit in the Hub client's cache."""
    from huggingface_hub import try_to_load_from_cache

    if Path(model).is_dir():
        return Path(model)
    if commit is None:
        return None
    repository, _ = split_revision(model)
    config = try_to_load_from_cache(repository, CONFIG_FILE, revision=commit)
    return Path(config).parent if isinstance(config, str) else None


def _saved_path_file(base_fingerprint: str) -> Path:
    """Return the cache file that holds the path of the model with this fingerprint."""
    return cache_root() / "base-folders" / base_fingerprint
