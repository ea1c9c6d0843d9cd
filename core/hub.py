"""Folders that may be on the Hub."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from showharness.errors import ShowHarnessError, reason

Kind = Literal["model", "dataset"]


def is_hub_id(path: Path) -> bool:
    """Whether it reads OWNER/NAME, and there is no local folder OWNER."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix())) and not path.parent.is_dir()


def local_folder(name: Path, kind: Kind, files: Sequence[str], revision: str | None = None) -> Path:
    """A path as it is, or for a Hub id the folder that its `files` are downloaded to."""
    if not is_hub_id(name):
        return name.expanduser()
    from huggingface_hub import snapshot_download

    try:
        repo = name.as_posix()
        return Path(
            snapshot_download(repo, repo_type=kind, revision=revision, allow_patterns=list(files))
        )
    except Exception as error:  # the Hub's transports share no base class
        raise ShowHarnessError(
            f"There is no folder {name}, and the Hub did not give a {kind} of that name: "
            f"{reason(error)}. Check the name, the network and, if it is private, `hf auth login`."
        ) from error


def upload(folder: Path, files: Sequence[str], repo: str, kind: Kind, public: bool) -> str:
    """Return the address. Nothing goes to a public repository unless `public` is set."""
    from huggingface_hub import HfApi

    hub = HfApi()
    try:
        address = hub.create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
        if public or hub.repo_info(address.repo_id, repo_type=kind).private:
            hub.upload_folder(
                repo_id=address.repo_id,
                repo_type=kind,
                folder_path=folder,
                allow_patterns=list(files),
                commit_message=f"Upload the {kind}",
            )
            return str(address)
    except Exception as error:  # the Hub's transports share no base class
        raise ShowHarnessError(
            f"Cannot push to {repo}: {reason(error)}. "
            "Check the name and the network, and log in with `hf auth login`."
        ) from error
    raise ShowHarnessError(f"{repo} exists and is public. Add --public, or choose another name.")
