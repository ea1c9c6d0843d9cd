"""Which episodes show the same scene. A split that parted them would flatter a score."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from showharness.data.episodes import TWIN, Episode
from showharness.vlm.manifest import Manifest


def simulated_seeds(episodes: Iterable[Episode]) -> set[int]:
    """On a real rig a seed only counts the episodes, and is no layout."""
    headers = (episode.header for episode in episodes)
    return {h.seed for h in headers if h.task_name and h.seed is not None}


def layout_groups(episodes: Sequence[Episode]) -> list[list[Episode]]:
    """Groups of copies, twins and episodes of one seed, in the order of their first episodes.

    A seed gives the same layout under every shift, on every arm and in related tasks.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    sets = DisjointSet(episodes)
    first_with_key: dict[Hashable, Episode] = {}
    for episode in episodes:
        for key in _keys(episode):
            sets.merge(first_with_key.setdefault(key, episode), episode)
    groups = defaultdict(list)
    for episode in episodes:
        groups[sets[episode]].append(episode)
    return list(groups.values())


def shuffled(episodes: Sequence[Episode], seed: int) -> list[Episode]:
    return [episodes[i] for i in np.random.default_rng(seed).permutation(len(episodes))]


def was_learnt(group: Sequence[Episode], manifest: Manifest) -> bool:
    """Whether an adapter, or one that it was continued from, learnt the group's layout."""
    ids = {episode.id.removesuffix(TWIN) + end for episode in group for end in ("", TWIN)}
    return bool(ids & manifest.learnt_ids or simulated_seeds(group) & manifest.learnt_seeds)


def _keys(episode: Episode) -> Iterable[Hashable]:
    """A copy keeps its stored id if it is renamed or trimmed, and its pictures if imported anew."""
    if seeds := simulated_seeds([episode]):
        return seeds
    camera = f"image_{episode.header.setup.cameras[0]}"
    rows, pictures = episode.table(["episode_id", camera]).to_pydict(), hashlib.sha256()
    for file in dict.fromkeys(picture["bytes"] for picture in rows[camera]):
        pictures.update(file)
    return rows["episode_id"][0].removesuffix(TWIN), pictures.digest()
