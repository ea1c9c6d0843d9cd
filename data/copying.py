"""Merges and splits datasets, by copying whole episodes. The source datasets never change.

`data/__init__.py` defines the terms layout, shift, twin and bin.
"""

import filecmp
import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from showharness.data.episodes import (
    BIN_FOLDER,
    EPISODES_FOLDER,
    Episode,
    read_episodes,
    require_episodes,
    require_one_setup,
)
from showharness.data.layouts import group_by_layout, shuffle_episodes
from showharness.data.push import remember_download
from showharness.data.store import atomic_dataset_write, prepare_dataset, require_outside
from showharness.errors import ShowHarnessError, require_range
from showharness.folders import has_unfinished_output, staged_output
from showharness.progress import print_status


def merge_datasets(datasets: Sequence[Path], out: Path) -> int:
    """Copy to `out` the episodes that it does not have yet, and return how many were copied."""
    if not datasets:
        raise ShowHarnessError("No dataset is named. Give their folders before --out.")
    for dataset in datasets:
        require_outside(out, dataset)
    episodes_by_dataset = {dataset: require_episodes(dataset) for dataset in datasets}
    all_episodes = list(chain(*episodes_by_dataset.values()))
    for episode in all_episodes:
        episode.verify()
    added = _copy_episodes(all_episodes, out)
    for dataset, episodes in episodes_by_dataset.items():
        remember_download(dataset, episodes, out)
    repeats = _count_repeated_layouts(read_episodes(out))
    if repeats:
        print_status(
            f"{repeats} episode(s) repeat another's layout. To get new layouts, record into {out}."
        )
    return added


def split_dataset(dataset: Path, out: Path, test_share: float, seed: int) -> dict[str, int]:
    """Copy the episodes at random to `out/train` and `out/test`, and return how many each got.

    Episodes that have the same layout of objects stay together, so `test_share` is a fraction of
    the layouts, and not of the episodes.
    """
    require_range("--test-share", test_share, 0.001, 0.999)
    require_range("--seed", seed, 0, 2**32)
    require_outside(out / "train", dataset)
    episodes = require_episodes(dataset)
    groups = group_by_layout(shuffle_episodes(episodes, seed))
    if len(groups) < 2:
        raise ShowHarnessError(
            f"{dataset} has one episode, or only episodes of one layout, and a split needs two "
            "layouts. Record more."
        )
    # Each part gets at least one layout.
    test_count = min(max(1, round(test_share * len(groups))), len(groups) - 1)
    parts = {"train": list(chain(*groups[test_count:])), "test": list(chain(*groups[:test_count]))}
    if any((out / name).exists() for name in parts) and not has_unfinished_output(out):
        raise ShowHarnessError(f"{out} already holds a split. Choose a new folder for --out.")
    with staged_output(out, "data split", must_be_empty=False) as staging:
        for episode in episodes:
            episode.verify()
        return {name: _copy_episodes(part, staging / name) for name, part in parts.items()}


def require_same_version(first: Path, second: Path) -> None:
    """Raise an error if two files of the same episode differ."""
    if first != second and not filecmp.cmp(first, second, shallow=False):
        raise ShowHarnessError(
            f"{first} and {second} are two edits of one episode. Delete the one that you do not "
            "want."
        )


def _count_repeated_layouts(episodes: Sequence[Episode]) -> int:
    """Count the simulated episodes that repeat another episode's task, shift and seed.

    Twins are not counted, because they are deliberate copies.
    """
    layouts = [
        (episode.header.task_name, episode.header.shift, episode.header.seed)
        for episode in episodes
        if episode.header.task_name and not episode.is_twin
    ]
    return len(layouts) - len(set(layouts))


def _copy_episodes(episodes: Sequence[Episode], out: Path) -> int:
    """Copy the new episodes, and return how many.

    If two files of the same episode differ, raise an error and copy nothing.
    """
    require_one_setup(episodes)
    source_by_target: dict[Path, Path] = {}
    for episode in episodes:
        target = out / EPISODES_FOLDER / episode.path.name
        if target.exists():
            require_same_version(target, episode.path)
        elif (out / BIN_FOLDER / target.name).exists():
            print_status(f"{episode.id} was deleted from {out}, and stays in its bin.")
        elif target in source_by_target:
            require_same_version(source_by_target[target], episode.path)
        else:
            source_by_target[target] = episode.path
    prepare_dataset(out, episodes[0].header.setup, "the data to add")
    for target, source in source_by_target.items():
        with source.open("rb") as content, atomic_dataset_write(out, target) as file:
            shutil.copyfileobj(content, file)
    return len(source_by_target)
