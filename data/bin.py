"""A dataset's bin: a hidden folder for deleted episodes and for earlier versions of episodes.

No file in the bin is ever overwritten. The user frees the space by removing the folder.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from showharness.data.card import write_card
from showharness.data.episodes import (
    BIN_FOLDER,
    EPISODES_FOLDER,
    Episode,
    episode_file_names,
    find_episode,
    require_local_dataset,
)
from showharness.data.store import atomic_dataset_write, prepare_dataset
from showharness.errors import ShowHarnessError
from showharness.files import move_durably

BACKUP_SUFFIX = "-untrimmed"
"""The end of a backup's file name. A backup is made before an episode is changed by trimming, or by
importing it again."""
_VERSION_SUFFIX = re.compile(rf"({BACKUP_SUFFIX}|-version-\d+)$")


def delete_episodes(folder: Path, names: Sequence[str]) -> list[str]:
    """Move episodes to the bin, and return their ids.

    Each name is an id or an episode's number from 0. If one name is wrong, no episode is moved.
    """
    require_local_dataset(folder)
    if not names:
        raise ShowHarnessError("No episode is named. Give ids, or numbers from 0.")
    files = _find_each_once(folder, names, EPISODES_FOLDER)
    write_card(folder)
    for file in files:
        move_durably(file, _unused_bin_path(file, file.stem))
    return [file.stem for file in files]


def restore_episodes(folder: Path, names: Sequence[str]) -> list[str]:
    """Move episodes from the bin back to the dataset, and return their names in the bin.

    If the dataset has another version of an episode, that version goes to the bin.
    """
    require_local_dataset(folder)
    files = _find_each_once(folder, names, BIN_FOLDER)
    for file in files:
        prepare_dataset(folder, Episode.open(file).header.setup, file.stem)
        target = folder / EPISODES_FOLDER / f"{original_id(file)}.parquet"
        if target.exists():
            move_durably(target, _unused_bin_path(target, target.stem))
        move_durably(file, target)
    return [file.stem for file in files]


def back_up_episode(episode_file: Path) -> Path:
    """Copy an episode to the bin, so that a change to it can be undone. Return the copy's path."""
    backup = _unused_bin_path(episode_file, f"{episode_file.stem}{BACKUP_SUFFIX}")
    folder = episode_file.parents[1]
    with episode_file.open("rb") as source, atomic_dataset_write(folder, backup) as file:
        shutil.copyfileobj(source, file)
    return backup


def files_in_bin(folder: Path) -> list[Path]:
    """Return the episode files in a dataset's bin, oldest first."""
    require_local_dataset(folder)
    return [folder / BIN_FOLDER / name for name in episode_file_names(folder, BIN_FOLDER)]


def original_id(bin_file: Path) -> str:
    """Return the id of the episode that a file in the bin is a version of."""
    return _VERSION_SUFFIX.sub("", bin_file.stem)


def describe_bin(files: Sequence[Path]) -> str:
    """Return a numbered list of the bin's files, with each one's length and task."""
    lines = [f"{number:>4}  {_describe_file(file)}" for number, file in enumerate(files)]
    return "\n".join(lines) or "The bin is empty."


def _describe_file(file: Path) -> str:
    try:
        tasks = Episode.open(file).table(["task"])["task"]
    except ShowHarnessError:
        return f"{file.stem}  unreadable"
    return f"{file.stem}  {len(tasks)} step(s)  {tasks[0]}"


def _find_each_once(folder: Path, names: Sequence[str], subfolder: str) -> list[Path]:
    """Return the named files in order, without repeats. An id and a number may name one file."""
    return list(dict.fromkeys(find_episode(folder, name, subfolder) for name in names))


def _unused_bin_path(episode_file: Path, preferred_stem: str) -> Path:
    """Return a free path in the bin: the preferred name, or else `ID-version-2` and so on."""
    bin_folder = episode_file.parents[1] / BIN_FOLDER
    path = bin_folder / f"{preferred_stem}.parquet"
    version = 2
    while path.exists():
        path = bin_folder / f"{episode_file.stem}-version-{version}.parquet"
        version += 1
    return path
