"""Finds black and frozen cameras in a dataset without reading every picture.

Both faults make a file small: a dark picture compresses well, and Parquet stores a repeated
picture only once. So only the episodes with the fewest bytes per step are checked.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq

from showharness.data.episodes import Episode, explain_read_errors
from showharness.data.label_counts import describe_episodes
from showharness.data.pictures import open_picture
from showharness.units import ROTATIONS, TRANSLATIONS

MAX_EPISODES = 60
"""The most episodes that are checked for each camera."""
MAX_BYTES = 100_000_000
"""No further episode is checked once this many bytes of a camera's pictures have been read."""
DARK_LEVEL = 16
"""A pixel is dark if its brightness, from 0 to 255, is below this."""
BLACK_SHARE = 0.99
"""A picture is black if at least this share of its pixels is dark."""
FROZEN_MOVES = 3
"""A camera is frozen if its picture stays the same during this many arm moves in a row."""
_MOVES = {*TRANSLATIONS, *ROTATIONS}


def camera_warnings(episodes: Sequence[Episode]) -> Iterator[str]:
    """Yield a sentence for each camera that is black or frozen in some episodes."""
    sizes = [_bytes_by_camera(episode) for episode in episodes]
    for camera in episodes[0].header.setup.cameras:
        suspects = _most_compressed([(steps, by_camera[camera]) for steps, by_camera in sizes])
        episodes_by_fault: dict[str, list[int]] = {"black": [], "frozen": []}
        for number in sorted(suspects):
            fault = _find_fault(episodes[number], camera)
            if fault:
                episodes_by_fault[fault].append(number)
        note = f" (only {len(suspects)} checked)" if len(suspects) < len(episodes) else ""
        for fault, numbers in episodes_by_fault.items():
            if numbers:
                yield f"The camera {camera} is {fault} in {describe_episodes(numbers)}{note}."


def _bytes_by_camera(episode: Episode) -> tuple[int, dict[str, int]]:
    """Return the number of steps and each camera's stored bytes, from only the Parquet footer."""
    footer = pq.read_metadata(episode.path)
    by_camera = dict.fromkeys(episode.header.setup.cameras, 0)
    for index in range(footer.num_columns):
        camera = footer.schema.column(index).path.removeprefix("image_").removesuffix(".bytes")
        if camera in by_camera:
            for group in range(footer.num_row_groups):
                by_camera[camera] += footer.row_group(group).column(index).total_compressed_size
    return footer.num_rows, by_camera


def _most_compressed(steps_and_bytes: Sequence[tuple[int, int]]) -> list[int]:
    """Return the numbers of the episodes with the fewest bytes per step.

    `MAX_EPISODES` and `MAX_BYTES` limit how many are returned.
    """
    steps, stored_bytes = np.array(steps_and_bytes).T
    order = np.argsort(stored_bytes / np.maximum(steps, 1))[:MAX_EPISODES]
    # The episode that crosses `MAX_BYTES` is included, so at least one is always checked.
    count = 1 + np.searchsorted(stored_bytes[order].cumsum(), MAX_BYTES)
    return [int(number) for number in order[:count]]


def _find_fault(episode: Episode, camera: str) -> str | None:
    """Return "black", "frozen" or None."""
    pictures = episode.pictures()
    sizes, checksums = zip(
        *((len(file), zlib.crc32(file)) for file in (files[camera] for files in pictures)),
        strict=True,
    )
    with explain_read_errors(episode.path):
        # If any picture is black, the smallest file is. Mode "L" is greyscale, from 0 to 255.
        smallest = pictures[sizes.index(min(sizes))][camera]
        brightness = np.asarray(open_picture(smallest).convert("L"))
    if (brightness < DARK_LEVEL).mean() >= BLACK_SHARE:
        return "black"

    arms = episode.header.setup.arms_seen_by(camera)
    moves_with_same_picture = 0
    rows = episode.table(["executed", "result", "state_gripper_closed"]).to_pylist()
    for (before, after), row in zip(pairwise(checksums), rows, strict=False):
        moved = [arm for arm in arms if row["executed"][arm] in _MOVES]
        if episode.header.task_name:
            # A simulated camera has no noise, so an item held over a plain table looks the same.
            moved = [arm for arm in moved if not row["state_gripper_closed"][arm]]
        if before != after:
            moves_with_same_picture = 0
        elif row["result"] == "ok" and moved:
            moves_with_same_picture += 1
        if moves_with_same_picture >= FROZEN_MOVES:
            return "frozen"
    return None
