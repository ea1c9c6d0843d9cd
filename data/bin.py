"""The bin, where deleted, discarded and untrimmed episodes wait until the user empties it."""

import re
import shutil
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from showharness.data.card import write_card
from showharness.data.episodes import (
    BIN,
    EPISODES,
    Episode,
    episode_names,
    find_episode,
    require_own_folder,
)
from showharness.data.store import prepare_dataset, replacing
from showharness.errors import ShowHarnessError
from showharness.files import move

EARLIER = "-untrimmed"
"""Ends the name of a copy from before a trim."""
VERSION = re.compile(rf"({EARLIER}|-version-\d+)$")


def delete(folder: Path, names: Sequence[str]) -> list[str]:
    """Move episodes to the bin, and return their ids. If one name is wrong, none moves."""
    require_own_folder(folder)
    if not names:
        raise ShowHarnessError("No episode is named. Give ids, or numbers from 0.")
    files = list(dict.fromkeys(find_episode(folder, name) for name in names))
    write_card(folder)
    for file in files:
        move(file, _vacant(file, file.stem))
    return [file.stem for file in files]


def restore(folder: Path, names: Sequence[str]) -> list[str]:
    """Bring episodes back from the bin. Another version of one trades places with it."""
    require_own_folder(folder)
    files = list(dict.fromkeys(find_episode(folder, name, BIN) for name in names))
    for file in files:
        prepare_dataset(folder, Episode.open(file).header.setup, file.stem)
        target = folder / EPISODES / f"{VERSION.sub('', file.stem)}.parquet"
        if target.exists():
            move(target, _vacant(target, target.stem))
        move(file, target)
    return [file.stem for file in files]


def binned(folder: Path) -> list[Path]:
    require_own_folder(folder)
    return [folder / BIN / name for name in episode_names(folder, BIN)]


def summary(file: Path) -> str:
    try:
        tasks = Episode.open(file).table(["task"])["task"]
    except ShowHarnessError:
        return f"{file.stem}  unreadable"
    return f"{file.stem}  {len(tasks)} step(s)  {tasks[0]}"


def keep_original(episode: Path) -> None:
    copy = _vacant(episode, f"{episode.stem}{EARLIER}")
    with episode.open("rb") as source, replacing(episode.parents[1], copy) as file:
        shutil.copyfileobj(source, file)


def _vacant(episode: Path, stem: str) -> Path:
    """A place in the bin, where nothing is ever replaced."""
    stems = chain([stem], (f"{episode.stem}-version-{number}" for number in count(2)))
    places = (episode.parents[1] / BIN / f"{name}.parquet" for name in stems)
    return next(place for place in places if not place.exists())
