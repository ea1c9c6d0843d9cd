"""Uploads to the Hugging Face Hub in one commit, and keeps what other people edited there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from showharness.errors import ShowHarnessError, one_line
from showharness.files import file_digest
from showharness.hub import HUB_TIMEOUT_S, RepoType, list_files
from showharness.progress import print_status

CARD_NAME = "README.md"
"""The file that the Hub shows as a model's or a dataset's card."""


@dataclass(frozen=True)
class HubRepository:
    """A repository on the Hub, as it was when a push began."""

    name: str
    repo_type: RepoType
    address: str
    """The URL of its web page."""
    commit: str
    files: Mapping[str, str | None]
    """The path of each file, with its SHA-256 if the Hub reports it."""

    @classmethod
    def open(cls, repo: str, repo_type: RepoType, public: bool) -> Self:
        """Open a repository, and create it if it does not exist.

        Raises:
            ShowHarnessError: If it exists, and `public` does not match its visibility. The
                visibility is never changed.
        """
        from huggingface_hub import HfApi

        url = HfApi().create_repo(repo, repo_type=repo_type, private=not public, exist_ok=True)
        name = url.repo_id
        info = HfApi().repo_info(name, repo_type=repo_type, timeout=HUB_TIMEOUT_S)
        if not public and not info.private:
            raise ShowHarnessError(
                f"{repo} exists and is public. Add --public, or choose another name."
            )
        if public and info.private:
            raise ShowHarnessError(
                f"{repo} exists and is private, and to make it public would show all its history. "
                f"Leave out --public, choose another name, or change it at {url}/settings."
            )
        commit = str(info.sha)
        return cls(name, repo_type, str(url), commit, list_files(name, repo_type, commit))

    def download(self, file: str) -> Path:
        """Download one file, and return its path in the cache."""
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(self.name, file, repo_type=self.repo_type, revision=self.commit)
        return Path(path)

    def digest(self, file: str) -> str | None:
        """Return a file's SHA-256, or None if the repository has no such file."""
        if file not in self.files:
            return None
        return self.files[file] or file_digest(self.download(file))

    def edited_by_others(self, files: Sequence[str]) -> set[str]:
        """Return those of `files` whose last commit was not a push by showharness."""
        from huggingface_hub import HfApi

        if not files:
            return set()
        entries = HfApi().get_paths_info(
            self.name, list(files), expand=True, repo_type=self.repo_type, revision=self.commit
        )
        pushed_by_us = {
            entry.path
            for entry in entries
            if entry.last_commit and entry.last_commit.title == self._commit_title
        }
        return set(files) - pushed_by_us

    def commit_changes(self, written: Mapping[str, Path | bytes], removed: Sequence[str]) -> None:
        """Write and remove files in one commit.

        The Hub refuses the commit if someone else has committed since the repository was opened.
        """
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

        if not written and not removed:
            return
        additions = [CommitOperationAdd(name, content) for name, content in written.items()]
        deletions = [CommitOperationDelete(name) for name in removed]
        HfApi().create_commit(
            self.name,
            [*additions, *deletions],
            repo_type=self.repo_type,
            commit_message=self._commit_title,
            parent_commit=self.commit,
        )

    @property
    def _commit_title(self) -> str:
        """Do not reword this: later pushes recognise our commits by it."""
        return f"Upload the {self.repo_type}"


@contextmanager
def open_for_push(repo: str, repo_type: RepoType, public: bool) -> Iterator[HubRepository]:
    """Open a repository for a push, and turn any error in the block into a plain message."""
    try:
        yield HubRepository.open(repo, repo_type, public)
    except ShowHarnessError:
        raise
    except Exception as error:  # the Hub client's network errors share no base class
        raise ShowHarnessError(
            f"Cannot push to {repo}: {one_line(error)}. Check the name and the network, and log in "
            "with `hf auth login`. If someone else pushed at the same time, push again."
        ) from error


def upload_folder(
    folder: Path, files: Sequence[str], repo: str, repo_type: RepoType, public: bool
) -> str:
    """Upload those of a folder's `files` that have changed, and return the repository's URL.

    Nothing goes to a public repository unless `public` is set. A file that is named in `files`
    but is not in the folder is removed from the Hub, if an earlier push put it there. A card that
    was edited on the Hub is kept.
    """
    local = {
        path.relative_to(folder).as_posix(): path for name in files for path in folder.glob(name)
    }
    with open_for_push(repo, repo_type, public) as hub:
        changed = {
            name: path for name, path in local.items() if file_digest(path) != hub.digest(name)
        }
        stale = []
        if changed:  # otherwise the files on the Hub still belong to this version
            stale = [name for name in files if name in hub.files and name not in local]
        replaced_card = [CARD_NAME] if CARD_NAME in changed and CARD_NAME in hub.files else []
        protected = hub.edited_by_others([*replaced_card, *stale])
        written = {name: path for name, path in changed.items() if name not in protected}
        removed = [name for name in stale if name not in protected]
        hub.commit_changes(written, removed)
    for name in removed:
        print_status(f"Removed {name} from {repo}, because it belonged to an earlier push.")
    for name in sorted(protected):
        print_status(
            f"{name} was edited on the Hub, and stays. If it is out of date, remove it there."
        )
    return hub.address
