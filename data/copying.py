"""Merging and splitting. Both copy whole episodes, and leave their sources as they are."""

import filecmp
import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from showharness.data.episodes import (
    BIN,
    EPISODES,
    TWIN,
    Episode,
    read_episodes,
    require_episodes,
    require_one_setup,
)
from showharness.data.layouts import layout_groups, shuffled
from showharness.data.pushing import note_copy
from showharness.data.store import prepare_dataset, replacing, require_outside
from showharness.errors import ShowHarnessError, require_range
from showharness.progress import say


def merge(datasets: Sequence[Path], out: Path) -> int:
    """Add the episodes that `out` lacks, and return how many that was."""
    if not datasets:
        raise ShowHarnessError("No dataset is named. Give their folders before --out.")
    for dataset in datasets:
        require_outside(out, dataset)
    sources = {dataset: require_episodes(dataset) for dataset in datasets}
    for episode in (episodes := list(chain(*sources.values()))):
        episode.verify()
    added = _copy(episodes, out)
    for dataset, own in sources.items():
        note_copy(dataset, own, out)
    headers = [
        e.header for e in read_episodes(out) if e.header.task_name and not e.id.endswith(TWIN)
    ]
    if repeats := len(headers) - len({(h.task_name, h.shift, h.seed) for h in headers}):
        say(f"{repeats} episode(s) repeat another's layout. To get new ones, record into {out}.")
    return added


def split(dataset: Path, out: Path, test_share: float, seed: int) -> dict[str, int]:
    """Deal layouts at random into `out/train` and `out/test`, and count each one's episodes."""
    require_range("--test-share", test_share, 0.001, 0.999)
    require_range("--seed", seed, 0, 2**32)
    require_outside(out / "train", dataset)
    episodes = require_episodes(dataset)
    if len(groups := layout_groups(shuffled(episodes, seed))) < 2:
        raise ShowHarnessError(
            f"{dataset} has one episode, or only episodes of one layout, and a split needs two "
            "layouts. Record more."
        )
    held = min(max(1, round(test_share * len(groups))), len(groups) - 1)
    parts = {"train": list(chain(*groups[held:])), "test": list(chain(*groups[:held]))}
    if any((out / name).exists() for name in parts):
        raise ShowHarnessError(f"{out} already holds a split. Choose a new folder for --out.")
    for episode in episodes:
        episode.verify()
    return {name: _copy(part, out / name) for name, part in parts.items()}


def require_same_edit(first: Path, second: Path) -> None:
    """For two files of one episode."""
    if first != second and not filecmp.cmp(first, second, shallow=False):
        raise ShowHarnessError(
            f"{first} and {second} are two edits of one episode. Delete the one that you do not "
            "want."
        )


def _copy(episodes: Sequence[Episode], out: Path) -> int:
    require_one_setup(episodes)
    sources: dict[Path, Path] = {}
    for episode in episodes:
        target = out / EPISODES / episode.path.name
        if not target.exists() and (out / BIN / target.name).exists():
            say(f"{episode.id} was deleted from {out}, and stays in its bin.")
            continue
        first = target if target.exists() else sources.setdefault(target, episode.path)
        require_same_edit(first, episode.path)
    prepare_dataset(out, episodes[0].header.setup, "what is to be added")
    for target, source in sources.items():
        with source.open("rb") as content, replacing(out, target) as file:
            shutil.copyfileobj(content, file)
    return len(sources)
