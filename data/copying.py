"""Merging and splitting. Both copy whole episodes, and leave their sources as they are."""

import filecmp
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from showharness.data.episodes import BIN, EPISODES, Episode, require_episodes, require_one_setup
from showharness.data.store import prepare_dataset, replacing
from showharness.errors import ShowHarnessError, require_range
from showharness.progress import say


def merge(datasets: Sequence[Path], out: Path) -> int:
    """Add the episodes that `out` lacks, and return how many that was."""
    if not datasets:
        raise ShowHarnessError("No dataset is named. Give their folders before --out.")
    return _copy([episode for dataset in datasets for episode in require_episodes(dataset)], out)


def split(dataset: Path, out: Path, test_share: float, seed: int) -> dict[str, int]:
    """Deal episodes at random into `out/train` and `out/test`, and return how many each got."""
    require_range("--test-share", test_share, 0.001, 0.999)
    require_range("--seed", seed, 0, 2**32)
    episodes = require_episodes(dataset)
    if len(episodes) < 2:
        raise ShowHarnessError(f"{dataset} has one episode, and a split needs two. Record more.")
    held = min(max(1, round(test_share * len(episodes))), len(episodes) - 1)
    dealt = [episodes[i] for i in np.random.default_rng(seed).permutation(len(episodes))]
    parts = {"train": dealt[held:], "test": dealt[:held]}
    if any((out / name).exists() for name in parts):
        raise ShowHarnessError(f"{out} already holds a split. Choose a new folder for --out.")
    return {name: _copy(part, out / name) for name, part in parts.items()}


def _copy(episodes: Sequence[Episode], out: Path) -> int:
    require_one_setup(episodes)
    sources: dict[Path, Path] = {}
    for episode in episodes:
        target = out / EPISODES / episode.path.name
        if not target.exists() and (out / BIN / target.name).exists():
            say(f"{episode.id} was deleted from {out}, and stays in its bin.")
            continue
        first = target if target.exists() else sources.setdefault(target, episode.path)
        if first != episode.path and not filecmp.cmp(first, episode.path, shallow=False):
            raise ShowHarnessError(
                f"{first} and {episode.path} are two edits of one episode. "
                "Delete the one that you do not want, and merge again."
            )
    prepare_dataset(out, episodes[0].header.setup, "what is to be added")
    for target, source in sources.items():
        with source.open("rb") as content, replacing(out, target) as file:
            shutil.copyfileobj(content, file)
    return len(sources)
