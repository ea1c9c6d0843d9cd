"""The bin, where deleted, discarded and untrimmed episodes wait until the user empties it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from showharness.data.episodes import (
    BIN,
    EPISODES,
    Episode,
    episode_names,
    find_episode,
    require_own_folder,
)
from showharness.data.store import move, prepare_dataset, replacing
from showharness.errors import ShowHarnessError

EARLIER = "-untrimmed"
"""Ends the name of a copy from before a trim, so that deleting the trimmed one spares it."""


def delete(folder: Path, names: Sequence[str]) -> list[str]:
    """Move episodes to the bin, and return their ids. If one name is wrong, none moves."""
    require_own_folder(folder)
    if not names:
        raise ShowHarnessError("No episode is named. Give ids, or numbers from 0.")
    files = list(dict.fromkeys(find_episode(folder, name) for name in names))
    for file in files:
        move(file, folder / BIN / file.name)
    return [file.stem for file in files]


def restore(folder: Path, names: Sequence[str]) -> list[str]:
    """Bring episodes back from the bin. A trimmed version trades places with its original."""
    require_own_folder(folder)
    files = list(dict.fromkeys(find_episode(folder, name, BIN) for name in names))
    for file in files:
        prepare_dataset(folder, Episode.open(file).header.setup, file.stem)
        target = folder / EPISODES / f"{file.stem.removesuffix(EARLIER)}.parquet"
        if target.exists():
            displaced = f"{target.stem}{EARLIER}" if file.name == target.name else target.stem
            move(target, file.with_stem(displaced))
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
    folder = episode.parents[1]
    if not (copy := folder / BIN / f"{episode.stem}{EARLIER}.parquet").exists():
        with episode.open("rb") as source, replacing(folder, copy) as file:
            shutil.copyfileobj(source, file)
