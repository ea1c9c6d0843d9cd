"""Finds the folder of a model or a dataset, and downloads it if it is on the Hugging Face Hub."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from showharness.errors import ShowHarnessError, one_line
from showharness.files import atomic_write

RepoType = Literal["model", "dataset"]
WEIGHT_PATTERNS = ("*.safetensors",)
REPO_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
"""Matches OWNER/NAME."""
NAME_AT_REVISION = re.compile(r"((?:\w[\w.-]*/)?[\w.-]+)@(\w[\w.+-]*(?:/\w[\w.+-]*)*)")
"""Matches [OWNER/]NAME@REVISION. A revision may have slashes, as in refs/pr/1."""
COMMIT_HASH = re.compile(r"[0-9a-f]{40}")
HUB_TIMEOUT_S = 60
"""How long to wait for the Hub to describe a repository."""


def split_revision(name: str) -> tuple[str, str | None]:
    """Split NAME@REVISION in two. Any other name, or a path that exists, has the revision None."""
    match = NAME_AT_REVISION.fullmatch(name)
    if match and not Path(name).exists():
        return match[1], match[2]
    return name, None


def is_hub_id(path: Path) -> bool:
    """Return True if the path is OWNER/NAME[@REVISION], and there is no local folder OWNER."""
    repo, _ = split_revision(path.as_posix())
    return bool(REPO_ID.fullmatch(repo)) and not Path(repo).parent.is_dir()


def resolve_folder(
    name: Path, repo_type: RepoType, patterns: Sequence[str], revision: str | None = None
) -> Path:
    """Return the local folder for a path or a Hub id. A Hub id is downloaded first.

    The Hub is always asked for its current version, except in offline mode, or when the revision
    is a commit whose files are all in the cache.

    Args:
        name: A local path, OWNER/NAME or OWNER/NAME@REVISION.
        repo_type: Whether a Hub id names a model or a dataset.
        patterns: Glob patterns of the files to download.
        revision: A branch, tag or commit. It overrides a revision in `name`.
    """
    if not is_hub_id(name):
        return name.expanduser()
    from huggingface_hub import constants

    repo, revision_in_name = split_revision(name.as_posix())
    revision = revision or revision_in_name or "main"
    cache = _CachedRepository(repo, repo_type, patterns)
    if COMMIT_HASH.fullmatch(revision) and cache.is_complete(revision):
        return cache.folder(revision)
    try:
        if constants.HF_HUB_OFFLINE:
            return cache.find_offline(revision)
        return cache.download(revision)
    except Exception as error:  # the Hub client's network errors share no base class
        if constants.HF_HUB_OFFLINE:
            fix = "Offline mode needs a whole copy. Unset HF_HUB_OFFLINE, and run this once online."
        else:
            fix = (
                "Check the name, the network and, if it is private, `hf auth login`. To use the "
                "copy that was last downloaded, which may be out of date, set HF_HUB_OFFLINE=1."
            )
        raise ShowHarnessError(
            f"There is no folder {name}, and the Hub did not give a {repo_type} of that name: "
            f"{one_line(error)}. {fix}"
        ) from error


@dataclass(frozen=True)
class _CachedRepository:
    """The files of one repository that match `patterns`, in the Hub client's cache.

    When the Hub fails, `snapshot_download` silently returns what is cached, even if that is old or
    incomplete. So we ask it only for exact commits. We also save each commit's list of files, and
    check the download against that list.
    """

    repo: str
    repo_type: RepoType
    patterns: Sequence[str]

    def folder(self, commit: str) -> Path:
        return self._root / "snapshots" / commit

    def download(self, revision: str) -> Path:
        """Download the commit that `revision` points to on the Hub, and return its folder."""
        from huggingface_hub import HfApi

        info = HfApi().repo_info(
            self.repo, repo_type=self.repo_type, revision=revision, timeout=HUB_TIMEOUT_S
        )
        commit = str(info.sha)
        names = self._read_file_list(commit)
        if names is None:
            names = list(list_files(self.repo, self.repo_type, commit))
            _write_to_cache(self._file_list_path(commit), json.dumps(names))
        folder = self._snapshot(commit, offline=False)
        self._require_files(names, folder)
        # The cached branch name is updated last, so that offline mode uses the old copy until
        # this download is complete.
        if revision != commit:
            _write_to_cache(self._root / "refs" / revision, commit)
        return folder

    def find_offline(self, revision: str) -> Path:
        """Return the folder of the copy that was last downloaded."""
        folder = self._snapshot(revision, offline=True)
        # A copy that another program downloaded has no file list, so only the Hub client checks it.
        self._require_files(self._read_file_list(folder.name) or [], folder)
        return folder

    def is_complete(self, commit: str) -> bool:
        """Return True if all the wanted files of a commit are known to be in the cache."""
        folder = self.folder(commit)
        names = self._read_file_list(commit)
        if names is None and tuple(self.patterns) == WEIGHT_PATTERNS:
            # transformers downloads a base model without our list. Its weights are one file, or
            # several that an index names.
            names = ["model.safetensors"]
            with suppress(OSError, ValueError, KeyError):
                index = json.loads((folder / "model.safetensors.index.json").read_bytes())
                names = list(index["weight_map"].values())
        return names is not None and not self._missing_files(names, folder)

    def _require_files(self, names: Sequence[str], folder: Path) -> None:
        missing = self._missing_files(names, folder)
        if missing:
            raise OSError(f"{len(missing)} file(s) were not downloaded, such as {missing[0]}")

    def _missing_files(self, names: Sequence[str], folder: Path) -> list[str]:
        return [name for name in names if self._is_wanted(name) and not (folder / name).exists()]

    def _is_wanted(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def _read_file_list(self, commit: str) -> list[str] | None:
        """Return the saved names of a commit's files, or None if none were saved."""
        with suppress(OSError, ValueError):
            return list(json.loads(self._file_list_path(commit).read_bytes()))
        return None

    def _snapshot(self, revision: str, offline: bool) -> Path:
        from huggingface_hub import snapshot_download

        snapshot = snapshot_download(
            self.repo,
            repo_type=self.repo_type,
            revision=revision,
            allow_patterns=list(self.patterns),
            local_files_only=offline,
        )
        return self.folder(Path(snapshot).name)

    def _file_list_path(self, commit: str) -> Path:
        return self._root / "showharness" / f"{commit}.json"

    @property
    def _root(self) -> Path:
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, f"{self.repo_type}s--{self.repo.replace('/', '--')}")


def list_files(repo: str, repo_type: RepoType, commit: str) -> dict[str, str | None]:
    """Return the path of each file in a commit, with its SHA-256 if it is a large (LFS) file."""
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    entries = HfApi().list_repo_tree(repo, recursive=True, repo_type=repo_type, revision=commit)
    files = [entry for entry in entries if isinstance(entry, RepoFile)]
    return {file.path: file.lfs.sha256 if file.lfs else None for file in files}


def _write_to_cache(path: Path, text: str) -> None:
    """Write atomically, because other programs may read the cache at the same time."""
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode())
