"""Uploads a dataset to the Hub."""

from pathlib import Path

from showharness.data.episodes import SHARED_FILES, require_episodes
from showharness.data.store import prepare_dataset
from showharness.hub import upload


def push(dataset: Path, repo: str, public: bool = False) -> str:
    """Upload the card and the episodes, never a journal or the bin, and return the address."""
    first = require_episodes(dataset)[0]
    if not ((folder := first.path.parents[1]) / "README.md").exists():
        prepare_dataset(folder, first.header.setup)
    return upload(folder, SHARED_FILES, repo, "dataset", public)
