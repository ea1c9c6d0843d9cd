"""Uploads a dataset to the Hub, and never undoes what someone else did there.

A hidden file in the dataset notes each file as it was when it was last pushed. That tells a change
that was made here from one that was made on the Hub.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import TypeAdapter

from showharness.data.bin import VERSION
from showharness.data.card import CARD, CONFIGS
from showharness.data.episodes import (
    BIN,
    EPISODES,
    SHARED_FILES,
    Episode,
    episode_names,
    require_episodes,
)
from showharness.data.store import prepare_dataset, replacing
from showharness.errors import ShowHarnessError
from showharness.files import file_digest, read_file
from showharness.hub import is_hub_id, split_revision
from showharness.hub_uploads import CARD_NAME, Repository, pushing
from showharness.progress import say
from showharness.types import Setup

Side = Literal["local", "hub"]
NOTES = ".pushed.json"
_NOTES = TypeAdapter(dict[Literal["v1"], dict[str, dict[str, str | None]]])
"""For each repository, each file's digest, or `None` for an episode that was in the bin."""


@dataclass
class Pushed:
    """The lists hold the ids of episodes."""

    url: str
    uploaded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Edited, removed or restored on the Hub, and left so."""
    card_kept: bool = False


def push(dataset: Path, repo: str, public: bool = False, prefer: Side | None = None) -> Pushed:
    """Upload the card and the episodes, and remove those in the bin, all in one commit.

    `prefer` decides for an episode that was changed both here and on the Hub.
    """
    episodes, own = require_episodes(dataset), not is_hub_id(dataset)
    folder, setup = episodes[0].path.parents[1], episodes[0].header.setup
    for episode in episodes:
        episode.verify()
    if own:
        prepare_dataset(folder, setup)
    files = {_file(episode.id): episode.path for episode in episodes}
    ours: dict[str, str | None] = {name: file_digest(path) for name, path in files.items()}
    binned = _binned(folder)
    ours |= {name: None for name in binned if name not in files}
    notes = _notes(folder)
    with pushing(repo, "dataset", public) as hub:
        theirs = sorted(name for name in hub.files if fnmatchcase(name, SHARED_FILES[1]))
        noted = notes.get(hub.name.lower(), {}) if theirs else {}  # it may have been made anew
        _require_setup(hub, [name for name in theirs if name not in files], setup)
        gone = [name for name in theirs if noted.get(name) and name not in ours]
        if prefer == "local":
            ours |= dict.fromkeys(gone)
        elif gone:
            say(
                f"{len(gone)} episode(s) are neither in {dataset} nor in its bin any more, and "
                f"stay on the Hub: {', '.join(_ids(gone[:5]))}. `--prefer local` removes them."
            )
        changed, kept = _compare(hub, ours, noted, binned, prefer)
        written: dict[str, Path | bytes] = {name: files[name] for name in changed if name in files}
        removed = [name for name in changed if name not in files]
        done = Pushed(hub.address, _ids([*written]), _ids(removed), _ids(kept))
        card = _card(folder)
        if (digest := hashlib.sha256(card).hexdigest()) != hub.digest(CARD_NAME):
            done.card_kept = _card_was_edited(hub, noted.get(CARD_NAME))
            written |= {} if done.card_kept else {CARD_NAME: card}
        hub.change(written, removed)
    if own:
        _note(folder, hub.name, noted | ours | ({} if done.card_kept else {CARD_NAME: digest}))
    return done


def note_copy(source: Path, episodes: Sequence[Episode], out: Path) -> None:
    """If `source` is a Hub id, note that `out` has its episodes, so that edits can go back."""
    if is_hub_id(source):
        repo, _ = split_revision(source.as_posix())
        copied = (e for e in episodes if (out / _file(e.id)).exists())
        digests = {_file(episode.id): file_digest(episode.path) for episode in copied}
        _note(out, repo, _notes(out).get(repo.lower(), {}) | digests)


def _compare(
    hub: Repository,
    ours: Mapping[str, str | None],
    noted: Mapping[str, str | None],
    binned: Mapping[str, list[Path]],
    prefer: Side | None,
) -> tuple[list[str], list[str]]:
    """Of the episodes that differ, those to change on the Hub and those to leave as they are."""
    changed, kept, disputed = [], [], []
    for name, digest in ours.items():
        if (theirs := hub.digest(name)) == digest:
            continue
        if name in noted and digest == noted[name]:
            kept.append(name)
        elif theirs == noted.get(name) or any(
            theirs == file_digest(p) for p in binned.get(name, [])
        ):
            changed.append(name)
        else:
            disputed.append(name)
    if disputed and not prefer:
        raise ShowHarnessError(
            f"{len(disputed)} episode(s) differ from those in {hub.name}, which may hold someone "
            f"else's edit: {', '.join(_ids(disputed[:5]))}. Nothing was pushed. Add `--prefer hub` "
            "to leave those as they are, or `--prefer local` to replace or remove them."
        )
    return (changed + disputed, kept) if prefer == "local" else (changed, kept + disputed)


def _require_setup(hub: Repository, others: Sequence[str], setup: Setup) -> None:
    if not others:
        return
    file = hub.download(others[0])
    try:
        theirs = Episode.open(file).header.setup
    except ShowHarnessError as error:
        raise ShowHarnessError(
            f"{hub.name} holds {others[0]}, which is not an episode that this version can read. "
            "Choose another name."
        ) from error
    if theirs != setup:
        raise ShowHarnessError(
            f"{hub.name} has {theirs}, but the dataset has {setup}. Choose another name."
        )


def _card(folder: Path) -> bytes:
    card = folder / CARD_NAME
    return card.read_bytes() if card.exists() and not _is_stock(card) else CARD.encode()


def _card_was_edited(hub: Repository, noted: str | None) -> bool:
    return hub.digest(CARD_NAME) not in (None, noted) and not _is_stock(hub.download(CARD_NAME))


def _is_stock(card: Path) -> bool:
    text = card.read_text(encoding="utf-8", errors="replace")
    return text.replace(CONFIGS, "") == CARD


def _binned(folder: Path) -> dict[str, list[Path]]:
    """Each episode's versions in the bin."""
    versions: dict[str, list[Path]] = {}
    for path in (folder / BIN / name for name in episode_names(folder, BIN)):
        versions.setdefault(_file(VERSION.sub("", path.stem)), []).append(path)
    return versions


def _notes(folder: Path) -> dict[str, dict[str, str | None]]:
    path = folder / NOTES
    return read_file(_NOTES, path, "Remove it").get("v1", {}) if path.exists() else {}


def _note(folder: Path, repo: str, digests: dict[str, str | None]) -> None:
    notes = _notes(folder) | {repo.lower(): digests}
    with replacing(folder, folder / NOTES) as file:
        file.write(_NOTES.dump_json({"v1": notes}))


def _file(episode: str) -> str:
    return f"{EPISODES}/{episode}.parquet"


def _ids(files: Sequence[str]) -> list[str]:
    return [PurePosixPath(name).stem for name in files]
