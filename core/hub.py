"""Folders that may be on the Hub."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from showharness.errors import ShowHarnessError, reason
from showharness.files import atomic_write

Kind = Literal["model", "dataset"]
WEIGHTS = ("*.safetensors",)
REPO = re.compile(r"\w[\w.-]*/[\w.-]+")
AT_REVISION = re.compile(r"((?:\w[\w.-]*/)?[\w.-]+)@(\w[\w.+-]*(?:/\w[\w.+-]*)*)")
COMMIT = re.compile(r"[0-9a-f]{40}")
ANSWER_S = 60


def split_revision(name: str) -> tuple[str, str | None]:
    """The two parts of NAME@revision. Any other name, or a path that exists, stays whole."""
    found = AT_REVISION.fullmatch(name)
    return (found[1], found[2]) if found and not Path(name).exists() else (name, None)


def is_hub_id(path: Path) -> bool:
    """Whether it reads OWNER/NAME or OWNER/NAME@revision, and there is no local folder OWNER."""
    repo, _ = split_revision(path.as_posix())
    return bool(REPO.fullmatch(repo)) and not Path(repo).parent.is_dir()


def local_folder(name: Path, kind: Kind, files: Sequence[str], revision: str | None = None) -> Path:
    """A path as it is, or for a Hub id the folder that its `files` are downloaded to.

    The Hub is always asked, unless it is in offline mode or a commit's files are all at hand.
    """
    if not is_hub_id(name):
        return name.expanduser()
    from huggingface_hub import constants

    repo, named = split_revision(name.as_posix())
    copy, revision = _Copy(repo, kind, files), revision or named or "main"
    if COMMIT.fullmatch(revision) and copy.is_whole(revision):
        return copy.folder(revision)
    try:
        return copy.offline(revision) if constants.HF_HUB_OFFLINE else copy.download(revision)
    except Exception as error:  # the Hub's transports share no base class
        mend = (
            "Offline mode needs a whole copy. Unset HF_HUB_OFFLINE, and run this once online."
            if constants.HF_HUB_OFFLINE
            else "Check the name, the network and, if it is private, `hf auth login`. To use the "
            "copy that was last downloaded, which may be out of date, set HF_HUB_OFFLINE=1."
        )
        raise ShowHarnessError(
            f"There is no folder {name}, and the Hub did not give a {kind} of that name: "
            f"{reason(error)}. {mend}"
        ) from error


@dataclass(frozen=True)
class _Copy:
    """Some files of a repository, in the Hub's cache.

    When the Hub fails, `snapshot_download` returns whatever is cached, be it old or partial. So
    it is only given commits, and each commit's list of files is kept to check its result against.
    """

    repo: str
    kind: Kind
    files: Sequence[str]

    def folder(self, commit: str) -> Path:
        return self._root / "snapshots" / commit

    def download(self, revision: str) -> Path:
        from huggingface_hub import HfApi

        info = HfApi().repo_info(
            self.repo, repo_type=self.kind, revision=revision, timeout=ANSWER_S
        )
        commit = str(info.sha)
        if (names := self._names(commit)) is None:
            names = [*list_files(self.repo, self.kind, commit)]
            _remember(self._listing(commit), json.dumps(names))
        self._require(names, folder := self._snapshot(commit, offline=False))
        if revision != commit:  # last, so that offline mode keeps the old copy until this is whole
            _remember(self._root / "refs" / revision, commit)
        return folder

    def offline(self, revision: str) -> Path:
        """A copy that another program downloaded has no list, and only the client checks it."""
        folder = self._snapshot(revision, offline=True)
        self._require(self._names(folder.name) or [], folder)
        return folder

    def is_whole(self, commit: str) -> bool:
        folder, names = self.folder(commit), self._names(commit)
        if names is None and tuple(self.files) == WEIGHTS:  # as transformers leaves a base model
            names = ["model.safetensors"]
            with suppress(OSError, ValueError, KeyError):
                index = json.loads((folder / "model.safetensors.index.json").read_bytes())
                names = [*index["weight_map"].values()]
        return names is not None and not self._missing(names, folder)

    def _require(self, names: Sequence[str], folder: Path) -> None:
        if missing := self._missing(names, folder):
            raise OSError(f"{len(missing)} file(s) were not downloaded, such as {missing[0]}")

    def _missing(self, names: Sequence[str], folder: Path) -> list[str]:
        wanted = (name for name in names if any(fnmatchcase(name, one) for one in self.files))
        return [name for name in wanted if not (folder / name).exists()]

    def _names(self, commit: str) -> list[str] | None:
        with suppress(OSError, ValueError):
            return list(json.loads(self._listing(commit).read_bytes()))
        return None

    def _snapshot(self, revision: str, offline: bool) -> Path:
        from huggingface_hub import snapshot_download

        found = snapshot_download(
            self.repo,
            repo_type=self.kind,
            revision=revision,
            allow_patterns=list(self.files),
            local_files_only=offline,
        )
        return self.folder(Path(found).name)

    def _listing(self, commit: str) -> Path:
        return self._root / "showharness" / f"{commit}.json"

    @property
    def _root(self) -> Path:
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, f"{self.kind}s--{self.repo.replace('/', '--')}")


def list_files(repo: str, kind: Kind, commit: str) -> dict[str, str | None]:
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    tree = HfApi().list_repo_tree(repo, recursive=True, repo_type=kind, revision=commit)
    return {f.path: f.lfs.sha256 if f.lfs else None for f in tree if isinstance(f, RepoFile)}


def _remember(path: Path, text: str) -> None:
    """Whole or not at all, as other programs read the cache at the same time."""
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode())
