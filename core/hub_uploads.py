"""Changes a repository on the Hub, in one commit, and leaves what others edited there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from showharness.errors import ShowHarnessError, reason
from showharness.files import file_digest
from showharness.hub import ANSWER_S, Kind, list_files
from showharness.progress import say

CARD_NAME = "README.md"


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
        return cls(name, kind, str(address), commit, list_files(name, kind, commit))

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
