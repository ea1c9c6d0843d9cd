"""Finds the episodes that share a layout, which is the arrangement of the objects in the scene.

Such episodes must stay on the same side of a train/test split, or the test score is too high.

A twin is a copy of an episode with other instructions. A shift is a change to how a simulated scene
looks, such as other lighting.
"""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from showharness.data.episodes import TWIN_SUFFIX, Episode
from showharness.vlm.manifest import Manifest


def simulated_seeds(episodes: Iterable[Episode]) -> set[int]:
    """Return the seeds of the simulated episodes. A real rig's seed is only a counter."""
    headers = (episode.header for episode in episodes)
    return {header.seed for header in headers if header.task_name and header.seed is not None}


def group_by_layout(episodes: Sequence[Episode]) -> list[list[Episode]]:
    """Group the episodes by layout. The groups are in the order of their first episodes.

    Copies and twins of an episode share its layout. So do simulated episodes with the same seed,
    because a seed gives the same layout under every shift, on every arm and in related tasks.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    # An episode can have two keys, and so link two groups. A union-find structure finds the groups
    # that are linked in this way.
    linked = DisjointSet(episodes)
    first_with_key: dict[Hashable, Episode] = {}
    for episode in episodes:
        for key in _layout_keys(episode):
            linked.merge(first_with_key.setdefault(key, episode), episode)
    groups = defaultdict(list)
    for episode in episodes:
        groups[linked[episode]].append(episode)
    return list(groups.values())


def shuffle_episodes(episodes: Sequence[Episode], seed: int) -> list[Episode]:
    """Return the episodes in a random order that depends only on the seed."""
    return [episodes[i] for i in np.random.default_rng(seed).permutation(len(episodes))]


def was_trained_on(group: Sequence[Episode], manifest: Manifest) -> bool:
    """True if the manifest's adapter was trained on the layout of this group of episodes.

    This includes the training of any earlier adapter that this adapter was continued from.
    """
    original_ids = {episode.id.removesuffix(TWIN_SUFFIX) for episode in group}
    ids = original_ids | {original_id + TWIN_SUFFIX for original_id in original_ids}
    return bool(
        ids & manifest.trained_episode_ids or simulated_seeds(group) & manifest.trained_seeds
    )


def _layout_keys(episode: Episode) -> Iterable[Hashable]:
    """Return values that identify the layout. Episodes that share any of them share a layout."""
    seeds = simulated_seeds([episode])
    if seeds:
        return seeds
    # A copy that was renamed or trimmed keeps the id in its rows. A copy that was imported again
    # keeps its pictures.
    camera = episode.header.setup.cameras[0]
    digests = (hashlib.sha256(files[camera]).digest() for files in episode.pictures())
    pictures_hash = hashlib.sha256(b"".join(dict.fromkeys(digests))).digest()
    stored_id = episode.table(["episode_id"])["episode_id"][0].as_py()
    return stored_id.removesuffix(TWIN_SUFFIX), pictures_hash
