"""Finds black and frozen cameras without reading every picture.

Both faults make a file small: a dark picture compresses well, and Parquet stores a repeated one
once. So episodes are looked at in order of bytes a step, until a budget is spent.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from showharness.data.episodes import Episode, explained
from showharness.data.tally import listed
from showharness.units import SHIFTS, TURNS

MAX_EPISODES, MAX_BYTES = 60, 100_000_000
"""For each camera."""
BLACK = 16
"""A picture is black if 99% of it is darker than this, of 255."""
FROZEN_MOVES = 3
_MOVES = {*SHIFTS, *TURNS}


def camera_warnings(episodes: Sequence[Episode]) -> Iterator[str]:
    sizes = [_sizes(episode) for episode in episodes]
    for camera in episodes[0].header.setup.cameras:
        faulty: dict[str, list[int]] = {"black": [], "frozen": []}
        suspects = _suspects([(steps, stored[camera]) for steps, stored in sizes])
        for number in sorted(suspects):
            if fault := _fault(episodes[number], camera):
                faulty[fault].append(number)
        partial = f", of {len(suspects)} looked at" if len(suspects) < len(episodes) else ""
        for fault, numbers in faulty.items():
            if numbers:
                yield f"The camera {camera} is {fault} in {listed(numbers)}{partial}."


def _sizes(episode: Episode) -> tuple[int, dict[str, int]]:
    """The number of steps, and each camera's bytes, from the file's footer."""
    footer = pq.read_metadata(episode.path)
    stored = dict.fromkeys(episode.header.setup.cameras, 0)
    for index in range(footer.num_columns):
        column = footer.schema.column(index).path
        if (camera := column.removeprefix("image_").removesuffix(".bytes")) in stored:
            groups = map(footer.row_group, range(footer.num_row_groups))
            stored[camera] += sum(group.column(index).total_compressed_size for group in groups)
    return footer.num_rows, stored


def _suspects(sizes: Sequence[tuple[int, int]]) -> list[int]:
    steps, stored = np.array(sizes).T
    order = np.argsort(stored / np.maximum(steps, 1))[:MAX_EPISODES]
    return list(map(int, order[: 1 + np.searchsorted(stored[order].cumsum(), MAX_BYTES)]))


def _fault(episode: Episode, camera: str) -> str | None:
    rows = episode.table([f"image_{camera}", "executed", "result"]).to_pydict()
    files = [picture["bytes"] for picture in rows[f"image_{camera}"]]
    with explained(episode.path):
        darkest = np.asarray(Image.open(io.BytesIO(min(files, key=len))).convert("L"))
    if (darkest < BLACK).mean() >= 0.99:
        return "black"
    arms, unseen = episode.header.setup.arms_seen_by(camera), 0
    for (before, after), ran, result in zip(
        pairwise(files), rows["executed"], rows["result"], strict=False
    ):
        moved = result == "ok" and any(ran[arm] in _MOVES for arm in arms)
        if (unseen := unseen + moved if before == after else 0) >= FROZEN_MOVES:
            return "frozen"
    return None
