"""Uploads a dataset to the Hub."""

from pathlib import Path

from huggingface_hub import HfApi

from showharness.data.episodes import SHARED_FILES, require_episodes
from showharness.data.store import prepare_dataset
from showharness.errors import ShowHarnessError, reason


def push(dataset: Path, repo: str, public: bool = False) -> str:
    """Upload the card and the episodes, never a journal or the bin, and return the address."""
    first = require_episodes(dataset)[0]
    folder, hub = first.path.parents[1], HfApi()
    if not (folder / "README.md").exists():
        prepare_dataset(folder, first.header.setup)
    try:
        address = hub.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        if public or hub.dataset_info(address.repo_id).private:
            hub.upload_folder(
                repo_id=address.repo_id,
                repo_type="dataset",
                folder_path=folder,
                allow_patterns=list(SHARED_FILES),
                commit_message="Add episodes",
            )
            return str(address)
    except Exception as error:  # the Hub's transports share no base class
        raise ShowHarnessError(
            f"Cannot push to {repo}: {reason(error)}. "
            "Check the name and the network, and log in with `hf auth login`."
        ) from error
    raise ShowHarnessError(f"{repo} exists and is public. Add --public, or choose another name.")
