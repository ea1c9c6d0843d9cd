"""Uploads an adapter to the Hub."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import JsonValue, TypeAdapter

from showharness.errors import ShowHarnessError
from showharness.files import read_json, write_text_atomically
from showharness.hub_uploads import upload_folder
from showharness.vlm.base_folder import without_local_path
from showharness.vlm.manifest import ADAPTER_FILES, PEFT_CONFIG_FILE, REPORT_FILES, locate_adapter


def push_adapter(adapter: Path, repo: str, public: bool) -> str:
    """Upload an adapter and its report without any local path, and return the repository's URL."""
    folder, manifest = locate_adapter(adapter)
    if manifest.merged:
        raise ShowHarnessError(f"{folder} is an export. Push its adapter, or use `hf upload`.")
    files = [name for name in (*ADAPTER_FILES, *REPORT_FILES) if (folder / name).is_file()]
    config = read_json(TypeAdapter(dict[str, JsonValue]), folder / PEFT_CONFIG_FILE)
    public_manifest = without_local_path(manifest)
    with TemporaryDirectory() as temporary:
        staging = Path(temporary)
        for file in files:
            shutil.copyfile(folder / file, staging / file)
        if public_manifest != manifest:
            public_manifest.write(staging)
        if Path(str(config.get("base_model_name_or_path"))).is_absolute():
            config["base_model_name_or_path"] = public_manifest.base_model
            write_text_atomically(staging / PEFT_CONFIG_FILE, json.dumps(config, indent=2))
        return upload_folder(staging, (*ADAPTER_FILES, *REPORT_FILES), repo, "model", public)
