"""Folders that may be on the Hub."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from showharness.errors import ShowHarnessError, reason


def is_hub_id(path: Path) -> bool:
    """Whether it reads OWNER/NAME, and there is no local folder OWNER."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix())) and not path.parent.is_dir()


def local_folder(name: Path, kind: Literal["model", "dataset"], files: Sequence[str]) -> Path:
    """A path as it is, or for a Hub id the folder that its `files` are downloaded to."""
    if not is_hub_id(name):
        return name.expanduser()
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name.as_posix(), repo_type=kind, allow_patterns=list(files)))
    except Exception as error:  # the Hub's transports share no base class
        raise ShowHarnessError(
            f"There is no folder {name}, and the Hub did not give a {kind} of that name: "
            f"{reason(error)}. Check the name, the network and, if it is private, `hf auth login`."
        ) from error
