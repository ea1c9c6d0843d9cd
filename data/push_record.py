"""A hidden file in a dataset that records the state of each file at its last push to the Hub."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from showharness.data.store import atomic_dataset_write
from showharness.files import read_json

PUSH_RECORD = ".pushed.json"
Digests = dict[str, str | None]
"""The SHA-256 of each file (its digest), by its path in the repository. None means a deleted
episode."""
_SCHEMA = TypeAdapter(dict[Literal["v1"], dict[str, Digests]])


def read_push_record(folder: Path) -> dict[str, Digests]:
    """Return the digests at the last push to each repository, by lower-case repository name."""
    path = folder / PUSH_RECORD
    if not path.exists():
        return {}
    return read_json(_SCHEMA, path, "Remove it").get("v1", {})  # v1 is the format's version


def update_push_record(folder: Path, repo: str, digests: Mapping[str, str | None]) -> None:
    """Replace the digests that are recorded for one repository."""
    record = read_push_record(folder)
    record[repo.lower()] = dict(digests)
    with atomic_dataset_write(folder, folder / PUSH_RECORD) as file:
        file.write(_SCHEMA.dump_json({"v1": record}))
