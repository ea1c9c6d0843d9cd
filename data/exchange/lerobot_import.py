"""Restores the episodes of our own LeRobot export, and says why it refuses other LeRobot data.

"Frame" is LeRobot's word for a step. `data/exchange/__init__.py` defines rollout and unit.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from showharness.data.exchange.lerobot_extras import (
    EXTRAS_FILE,
    EXTRAS_FOLDER,
    ExportedSegment,
    SegmentedEpisode,
    read_extras,
)
from showharness.data.exchange.lerobot_files import (
    INFO_FILE,
    FramePictureReader,
    data_file,
    frames_digest,
    read_rows,
    read_tasks,
)
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout
from showharness.data.exchange.source_files import load_json, open_pictures
from showharness.data.pictures import LazyFiles, PictureFiles
from showharness.errors import ShowHarnessError

CONTINUOUS_DEMONSTRATIONS = (
    "It is a LeRobot dataset of continuous demonstrations, which cannot become units. A unit is "
    "one fixed step along one axis, but continuous motion follows several axes at once. The "
    "original Show-Harness tried to label such motion, and about 70% of the steps were off-axis. "
    "Demonstrate the task in units with `showharness record`, or with `showharness collect` in "
    "simulation. To learn from this dataset as it is, train one of LeRobot's own policies."
)
EXPORT_OF_FIRST_RELEASE = (
    "It is a LeRobot export from showharness 0.1.0, which cannot be read back. That release left "
    "out steps without marking the gaps, so the history of past moves would be wrong. Use the "
    "dataset that it was exported from, which still opens, or export that dataset again."
)
USE_OUR_TOOLS = (
    "Import an unchanged export, or use the dataset that it came from. Then make the change with "
    "`showharness data delete`, `data split`, `data merge` or `data view`."
)


def find_lerobot_episodes(folder: Path) -> list[SourceRollout]:
    """Return each episode of our LeRobot export, or none if the folder is not in LeRobot's format.

    Raises:
        ShowHarnessError: If it is a LeRobot dataset that cannot be imported.
    """
    info = load_json(folder / INFO_FILE) if (folder / INFO_FILE).is_file() else {}
    if not isinstance(info, dict) or "codebase_version" not in info:
        return []
    if not (folder / EXTRAS_FILE).is_file():
        raise ShowHarnessError(_why_not_importable(info.get("features", {})))
    episodes = read_extras(folder)
    _require_same_totals(info, episodes)
    tasks = read_tasks(folder)
    return [
        SourceRollout(Path(episode.id), partial(_read_episode, folder, episode, tasks))
        for episode in episodes
    ]


def _why_not_importable(features: Mapping[str, Any]) -> str:
    """Tell from its features who wrote a LeRobot dataset that lacks our folder."""
    if features.get("units", {}).get("dtype") != "string":
        return CONTINUOUS_DEMONSTRATIONS
    if "label" not in features:
        return EXPORT_OF_FIRST_RELEASE
    return (
        f"It is a LeRobot export from showharness, but it lacks {EXTRAS_FILE}, which holds the "
        "outcomes and the history of past moves. LeRobot's tools leave that file behind when they "
        f"delete, split or merge episodes, and older exports never had it. {USE_OUR_TOOLS}"
    )


def _require_same_totals(info: Mapping[str, Any], episodes: Sequence[SegmentedEpisode]) -> None:
    lengths = [len(segment.steps) for episode in episodes for segment in episode.segments]
    episode_count, frame_count = info.get("total_episodes"), info.get("total_frames")
    if (episode_count, frame_count) != (len(lengths), sum(lengths)):
        raise ShowHarnessError(
            f"It was changed after the export. It has {episode_count} LeRobot episode(s) with "
            f"{frame_count} frames, but {EXTRAS_FILE} describes {len(lengths)} with "
            f"{sum(lengths)}. {USE_OUR_TOOLS}"
        )


def _read_episode(
    folder: Path, episode: SegmentedEpisode, tasks: Mapping[int, str]
) -> EpisodeDraft:
    """Rebuild an episode. If an instruction was changed with LeRobot, the new one is used."""
    cameras, reader = episode.header.setup.cameras, FramePictureReader()
    frame_pictures: dict[int, PictureFiles] = {}
    frame_tasks: dict[int, str] = {}
    for segment in episode.segments:
        path = folder / data_file(segment.episode_index)
        _require_unchanged(path, segment, episode)
        frames = zip(segment.steps, read_rows(path, ["task_index"]), strict=True)
        for frame_index, (number, frame) in enumerate(frames):
            frame_pictures[number] = LazyFiles(cameras, partial(reader.read, path, frame_index))
            frame_tasks[number] = tasks[frame["task_index"]]
    pictures = [
        frame_pictures[number]
        if number in frame_pictures
        else open_pictures(episode.picture_paths(folder / EXTRAS_FOLDER, row))
        for number, row in enumerate(episode.rows)
    ]
    return episode.restore(_with_tasks(episode.rows, frame_tasks), pictures)


def _require_unchanged(path: Path, segment: ExportedSegment, episode: SegmentedEpisode) -> None:
    if any(number >= len(episode.rows) for number in segment.steps):
        raise ShowHarnessError(f"{EXTRAS_FILE} lacks some of this episode's rows. Export again.")
    if frames_digest(path, episode.header.setup.cameras) != segment.sha256:
        raise ShowHarnessError(
            f"The units, poses or pictures in {path} were changed after the export. {USE_OUR_TOOLS}"
        )


def _with_tasks(
    rows: Sequence[dict[str, Any]], frame_tasks: Mapping[int, str]
) -> list[dict[str, Any]]:
    """Give each row its frame's instruction.

    A row that has no frame follows the frames that were exported with the same instruction.
    """
    new_texts = {rows[number]["task"]: task for number, task in frame_tasks.items()}
    return [
        row | {"task": frame_tasks.get(number, new_texts.get(row["task"], row["task"]))}
        for number, row in enumerate(rows)
    ]
