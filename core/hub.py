"""Folders that may be on the Hub."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Self

from showharness.errors import ShowHarnessError, reason
from showharness.progress import say

Kind = Literal["model", "dataset"]
CARD_NAME = "README.md"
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
            names = [*_list_files(self.repo, self.kind, commit)]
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


@dataclass(frozen=True)
class Repository:
    """As it was when a push began."""

    name: str
    kind: Kind
    address: str
    commit: str
    files: Mapping[str, str | None]
    """The SHA-256 of each, where the Hub tells it."""

    @classmethod
    def open(cls, repo: str, kind: Kind, public: bool) -> Self:
        """Create it if need be. Who may see one that exists is never changed."""
        from huggingface_hub import HfApi

        address = HfApi().create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
        info = HfApi().repo_info(name := address.repo_id, repo_type=kind, timeout=ANSWER_S)
        if not (public or info.private):
            raise ShowHarnessError(
                f"{repo} exists and is public. Add --public, or choose another name."
            )
        if public and info.private:
            raise ShowHarnessError(
                f"{repo} exists and is private, and to make it public would show all its history. "
                f"Leave out --public, choose another name, or change it at {address}/settings."
            )
        commit = str(info.sha)
        return cls(name, kind, str(address), commit, _list_files(name, kind, commit))

    def download(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.name, file, repo_type=self.kind, revision=self.commit))

    def digest(self, file: str) -> str | None:
        if file not in self.files:
            return None
        return self.files[file] or file_digest(self.download(file))

    def edited(self, files: Sequence[str]) -> set[str]:
        """Those that were last changed by anything but a push of ours."""
        from huggingface_hub import HfApi

        if not files:
            return set()
        found = HfApi().get_paths_info(
            self.name, list(files), expand=True, repo_type=self.kind, revision=self.commit
        )
        ours = (f.path for f in found if f.last_commit and f.last_commit.title == self._title)
        return set(files).difference(ours)

    def change(self, written: Mapping[str, Path | bytes], removed: Sequence[str]) -> None:
        """In one commit, which the Hub refuses if someone else's came first."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

        if written or removed:
            HfApi().create_commit(
                self.name,
                [
                    *(CommitOperationAdd(name, content) for name, content in written.items()),
                    *(CommitOperationDelete(name) for name in removed),
                ],
                repo_type=self.kind,
                commit_message=self._title,
                parent_commit=self.commit,
            )

    @property
    def _title(self) -> str:
        return f"Upload the {self.kind}"


@contextmanager
def pushing(repo: str, kind: Kind, public: bool) -> Iterator[Repository]:
    try:
        yield Repository.open(repo, kind, public)
    except ShowHarnessError:
        raise
    except Exception as error:  # the Hub's transports share no base class
        raise ShowHarnessError(
            f"Cannot push to {repo}: {reason(error)}. Check the name and the network, and log in "
            "with `hf auth login`. If someone else pushed at the same time, push again."
        ) from error


def upload(folder: Path, files: Sequence[str], repo: str, kind: Kind, public: bool) -> str:
    """Return the address. Nothing goes to a public repository unless `public` is set.

    A file that `files` names and the folder lacks is removed, if an earlier push left it there.
    A card that was edited on the Hub stays.
    """
    ours = {p.relative_to(folder).as_posix(): p for name in files for p in folder.glob(name)}
    with pushing(repo, kind, public) as hub:
        written = {name: p for name, p in ours.items() if file_digest(p) != hub.digest(name)}
        stale = [name for name in files if written and name in hub.files and name not in ours]
        card = [CARD_NAME] if CARD_NAME in written and CARD_NAME in hub.files else []
        kept = hub.edited([*card, *stale])
        removed = [name for name in stale if name not in kept]
        hub.change({name: p for name, p in written.items() if name not in kept}, removed)
    for name in removed:
        say(f"Removed {name} from {repo}, as it belonged to an earlier push.")
    for name in sorted(kept):
        say(f"{name} was edited on the Hub, and stays. If it is out of date, remove it there.")
    return hub.address


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _list_files(repo: str, kind: Kind, commit: str) -> dict[str, str | None]:
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    tree = HfApi().list_repo_tree(repo, recursive=True, repo_type=kind, revision=commit)
    return {f.path: f.lfs.sha256 if f.lfs else None for f in tree if isinstance(f, RepoFile)}


def _remember(path: Path, text: str) -> None:
    """Whole or not at all, as other programs read the cache at the same time."""
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        (partial := path.with_name(f".{secrets.token_hex(8)}")).write_text(text, encoding="utf-8")
        partial.replace(path)
