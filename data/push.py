"""Uploads a dataset to the Hub, without undoing anyone else's changes there.

Like a version control system, it compares three versions of each file: the local version, the
version on the Hub, and the version at the last push. The comparison shows on which side the file
was changed. It uses digests, which are SHA-256 hashes of the files.

The card is the dataset's README.md. The bin is the hidden folder of its deleted episodes.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Literal

from showharness.data.bin import original_id
from showharness.data.card import DEFAULT_CARD, OBSOLETE_CARD_LINES
from showharness.data.episodes import (
    BIN_FOLDER,
    EPISODE_PATTERN,
    EPISODES_FOLDER,
    Episode,
    episode_file_names,
    require_episodes,
)
from showharness.data.push_record import Digests, read_push_record, update_push_record
from showharness.data.store import prepare_dataset
from showharness.errors import ShowHarnessError
from showharness.files import file_digest
from showharness.hub import is_hub_id, split_revision
from showharness.hub_uploads import CARD_NAME, HubRepository, open_for_push
from showharness.progress import print_status
from showharness.types import Setup

Side = Literal["local", "hub"]


@dataclass(frozen=True)
class PushReport:
    """What a push did. The lists hold episode ids."""

    url: str
    uploaded: list[str]
    removed: list[str]
    kept: list[str]
    """The episodes that someone edited, removed or restored on the Hub. The push left them as they
    were."""
    card_kept: bool
    """True if someone edited the card on the Hub, so the local card was not uploaded."""

    def summary(self) -> str:
        """Return the text to show to the user."""
        lines = [f"Pushed to {self.url}"]
        if self.removed:
            ids = ", ".join(self.removed)
            lines.append(f"Removed {len(self.removed)} deleted episode(s) from the Hub: {ids}")
        if self.kept:
            ids = ", ".join(self.kept)
            lines.append(f"Kept someone's changes on the Hub to {len(self.kept)} episode(s): {ids}")
        if self.card_kept:
            lines.append("The card was edited on the Hub, and stays as it is there.")
        return "\n".join(lines)


def push_dataset(
    dataset: Path, repo: str, public: bool = False, prefer: Side | None = None
) -> PushReport:
    """Upload the card and the episodes, and remove the episodes in the bin, all in one commit.

    Args:
        prefer: The version to keep if an episode was changed both locally and on the Hub.
            With None, such a conflict is an error.
    """
    episodes = require_episodes(dataset)
    is_local = not is_hub_id(dataset)
    folder = episodes[0].path.parents[1]
    setup = episodes[0].header.setup
    for episode in episodes:
        episode.verify()
    if is_local:
        prepare_dataset(folder, setup)

    files = {_repo_path(episode.id): episode.path for episode in episodes}
    local: Digests = {name: file_digest(path) for name, path in files.items()}
    in_bin = _versions_in_bin(folder)
    local |= {name: None for name in in_bin if name not in files}
    record = read_push_record(folder)

    with open_for_push(repo, "dataset", public) as hub:
        on_hub = sorted(name for name in hub.files if fnmatchcase(name, EPISODE_PATTERN))
        # A repository without episodes may have been deleted and created again, so the record of
        # the last push is ignored.
        last_pushed = record.get(hub.name.lower(), {}) if on_hub else {}
        _require_same_setup(hub, [name for name in on_hub if name not in files], setup)

        # A pushed file that is no longer in the local folder may have been removed only to free
        # disk space. So by default it stays on the Hub.
        missing = [name for name in on_hub if last_pushed.get(name) and name not in local]
        if prefer == "local":
            local |= dict.fromkeys(missing, None)
        elif missing:
            print_status(
                f"{len(missing)} episode(s) are neither in {dataset} nor in its bin any more, and "
                f"stay on the Hub: {', '.join(_ids(missing[:5]))}. `--prefer local` removes them."
            )

        to_change, to_keep = _compare_with_hub(hub, local, last_pushed, in_bin, prefer)
        to_upload = [name for name in to_change if name in files]
        to_remove = [name for name in to_change if name not in files]
        contents: dict[str, Path | bytes] = {name: files[name] for name in to_upload}

        card = _card_to_upload(folder)
        card_digest = hashlib.sha256(card).hexdigest()
        card_differs = card_digest != hub.digest(CARD_NAME)
        keep_hub_card = card_differs and _card_was_edited(hub, last_pushed.get(CARD_NAME))
        if card_differs and not keep_hub_card:
            contents[CARD_NAME] = card
        hub.commit_changes(contents, to_remove)

    if is_local:
        digests = last_pushed | local
        if not keep_hub_card:
            digests[CARD_NAME] = card_digest
        update_push_record(folder, hub.name, digests)
    return PushReport(hub.address, _ids(to_upload), _ids(to_remove), _ids(to_keep), keep_hub_card)


def remember_download(source: Path, episodes: Sequence[Episode], out: Path) -> None:
    """Record that `out` has copies of a Hub dataset's episodes, so that edits can be pushed back.

    This does nothing if `source` is a local folder.
    """
    if not is_hub_id(source):
        return
    repo, _ = split_revision(source.as_posix())
    digests = read_push_record(out).get(repo.lower(), {})
    for episode in episodes:
        name = _repo_path(episode.id)
        if (out / name).exists():
            digests[name] = file_digest(episode.path)
    update_push_record(out, repo, digests)


def _compare_with_hub(
    hub: HubRepository,
    local: Digests,
    last_pushed: Digests,
    in_bin: Mapping[str, list[Path]],
    prefer: Side | None,
) -> tuple[list[str], list[str]]:
    """Divide the files that differ into those to change on the Hub and those to keep there."""
    to_change, to_keep, conflicts = [], [], []
    for name, local_digest in local.items():
        hub_digest = hub.digest(name)
        if hub_digest == local_digest:
            continue
        if name in last_pushed and local_digest == last_pushed[name]:
            to_keep.append(name)  # only the Hub's version changed
        elif hub_digest == last_pushed.get(name):
            to_change.append(name)  # only the local version changed
        elif any(hub_digest == file_digest(path) for path in in_bin.get(name, [])):
            to_change.append(name)  # the Hub's version is in the bin, so nothing is lost
        else:
            conflicts.append(name)
    if conflicts and not prefer:
        raise ShowHarnessError(
            f"{len(conflicts)} episode(s) differ from those in {hub.name}, which may hold someone "
            f"else's edit: {', '.join(_ids(conflicts[:5]))}. Nothing was pushed. Add "
            "`--prefer hub` to leave those as they are, or `--prefer local` to replace or remove "
            "them."
        )
    if prefer == "local":
        return to_change + conflicts, to_keep
    return to_change, to_keep + conflicts


def _require_same_setup(hub: HubRepository, only_on_hub: Sequence[str], setup: Setup) -> None:
    """Raise an error if the episodes that are only on the Hub have other arms or cameras."""
    if not only_on_hub:
        return
    file = hub.download(only_on_hub[0])
    try:
        hub_setup = Episode.open(file).header.setup
    except ShowHarnessError as error:
        raise ShowHarnessError(
            f"{hub.name} holds {only_on_hub[0]}, which is not an episode that this version can "
            "read. Choose another name."
        ) from error
    if hub_setup != setup:
        raise ShowHarnessError(
            f"{hub.name} has {hub_setup}, but the dataset has {setup}. Choose another name."
        )


def _card_to_upload(folder: Path) -> bytes:
    card = folder / CARD_NAME
    if card.exists() and not _is_default_card(card):
        return card.read_bytes()
    return DEFAULT_CARD.encode()


def _card_was_edited(hub: HubRepository, last_pushed_digest: str | None) -> bool:
    """True if the Hub has a card that is neither the last pushed card nor the default card."""
    if hub.digest(CARD_NAME) in (None, last_pushed_digest):
        return False
    return not _is_default_card(hub.download(CARD_NAME))


def _is_default_card(card: Path) -> bool:
    text = card.read_text(encoding="utf-8", errors="replace")
    return text.replace(OBSOLETE_CARD_LINES, "") == DEFAULT_CARD


def _versions_in_bin(folder: Path) -> dict[str, list[Path]]:
    """Return each episode's files in the bin, by the episode's path in the repository."""
    versions: dict[str, list[Path]] = {}
    for name in episode_file_names(folder, BIN_FOLDER):
        path = folder / BIN_FOLDER / name
        versions.setdefault(_repo_path(original_id(path)), []).append(path)
    return versions


def _repo_path(episode_id: str) -> str:
    return f"{EPISODES_FOLDER}/{episode_id}.parquet"


def _ids(repo_paths: Sequence[str]) -> list[str]:
    return [PurePosixPath(name).stem for name in repo_paths]
