"""Exports to LeRobot's format v3.0, with continuous states and actions and embedded pictures."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.episodes import Episode
from showharness.data.exchange.lerobot_extras import ExportedSegment, append_extras
from showharness.data.exchange.lerobot_files import (
    DATA_PATH,
    FILES_PER_CHUNK,
    INFO_FILE,
    TASKS_FILE,
    data_file,
    frames_digest,
    picture_feature,
)
from showharness.data.exchange.lerobot_stats import Array, feature_statistics
from showharness.data.exchange.segments import continuous_segments
from showharness.data.schema import Step, picture_files
from showharness.data.store import row_groups
from showharness.errors import ShowHarnessError
from showharness.progress import track_progress

FPS = 5
"""A nominal frame rate. LeRobot requires one, but our steps have no fixed duration."""
POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")
ARM_DIMENSIONS = {
    "observation.state": (*POSE_NAMES, "gripper_width"),
    "action": (*POSE_NAMES, "gripper_closed"),
}
"""The names of one arm's numbers in each of the two features that describe the motion."""
QUATERNION = slice(3, 7)
"""Where the quaternion is among one arm's numbers."""


def export_lerobot(episodes: Sequence[Episode], out: Path) -> int:
    """Write each continuous segment as a LeRobot episode, and return the number of frames.

    A continuous segment is a part of an episode in which each step leads to the next step's state.
    "Frame" is LeRobot's word for a step.
    """
    writer = LeRobotWriter(out)
    # The id of the first exported episode whose z is the height above the table (key True), and the
    # id of the first whose z is not (key False).
    first_id: dict[bool, str] = {}
    for episode in track_progress(episodes, "Exporting"):
        steps = episode.steps()
        segments = [
            writer.add_episode(episode, part) for part in continuous_segments(episode, steps)
        ]
        append_extras(episode, steps, segments, out)
        if segments:
            first_id.setdefault(episode.header.has_table_heights, episode.id)
        if len(first_id) > 1:
            raise ShowHarnessError(
                f"Heights are measured from the table in {first_id[True]}, but not in the imported "
                f"{first_id[False]}. Import it again with --table-height, or export them from "
                "separate folders."
            )
    if writer.frame_count:
        writer.write_metadata()
    return writer.frame_count


class LeRobotWriter:
    """Writes a LeRobot dataset: one data file per episode, then the metadata of all episodes."""

    def __init__(self, out: Path) -> None:
        self.frame_count = 0
        self._out = out
        self._task_indices: dict[str, int] = {}
        self._episode_metadata: list[dict[str, Any]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._samples: dict[str, list[Array]] = defaultdict(list)
        """For each feature, one array per episode of the values that its statistics come from."""
        self._reference_quaternions: Array | None = None
        """Each arm's first orientation, shape (arms, 4). The quaternions of every episode get the
        sign that is closest to this orientation."""

    def add_episode(self, episode: Episode, segment: Mapping[int, Step]) -> ExportedSegment:
        """Write a continuous segment of `episode` as the next LeRobot episode."""
        steps = list(segment.values())
        episode_index = len(self._episode_metadata)
        # These three calls also fill `_features` and `_samples`.
        columns = self._text_columns(episode, steps)
        columns |= self._number_columns(episode, steps, episode_index)
        self._declare_pictures(episode, steps)
        types = {name: _column_type(feature) for name, feature in self._features.items()}
        schema = datasets.Features(types).arrow_schema
        path = self._output_path(data_file(episode_index))
        with pq.ParquetWriter(path, schema) as writer:
            for group in row_groups(_frames(columns, steps, schema)):
                writer.write_table(group)
        self._describe_episode(steps, episode_index)
        digest = frames_digest(path, episode.header.setup.cameras)
        return ExportedSegment(episode_index=episode_index, steps=list(segment), sha256=digest)

    def write_metadata(self) -> None:
        """Write the folder `meta`. Call this once, after the last episode."""
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "fps": FPS,
            "total_episodes": len(self._episode_metadata),
            "total_frames": self.frame_count,
            "total_tasks": len(self._task_indices),
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "splits": {"train": f"0:{len(self._episode_metadata)}"},
            "data_path": DATA_PATH,
            "video_path": None,
            "features": self._features,
        }
        stats = {
            name: feature_statistics(name, np.concatenate(samples), self.frame_count)
            for name, samples in self._samples.items()
        }
        for name, content in ((INFO_FILE, info), ("meta/stats.json", stats)):
            self._output_path(name).write_text(json.dumps(content, indent=2), encoding="utf-8")
        task_texts = pd.Index(list(self._task_indices), name="task")
        tasks = pd.DataFrame({"task_index": list(self._task_indices.values())}, task_texts)
        tasks.to_parquet(self._output_path(TASKS_FILE))
        episodes = pa.Table.from_pylist(self._episode_metadata)
        pq.write_table(episodes, self._output_path("meta/episodes/chunk-000/file-000.parquet"))

    def _describe_episode(self, steps: Sequence[Step], episode_index: int) -> None:
        chunk_index, file_index = divmod(episode_index, FILES_PER_CHUNK)
        metadata = {
            "episode_index": episode_index,
            "tasks": list(dict.fromkeys(step.observation.task for step in steps)),
            "length": len(steps),
            "dataset_from_index": self.frame_count,
            "dataset_to_index": self.frame_count + len(steps),
            "data/chunk_index": chunk_index,
            "data/file_index": file_index,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        for name, samples in self._samples.items():
            for statistic, value in feature_statistics(name, samples[-1], len(steps)).items():
                metadata[f"stats/{name}/{statistic}"] = value
        self._episode_metadata.append(metadata)
        self.frame_count += len(steps)

    def _text_columns(self, episode: Episode, steps: Sequence[Step]) -> dict[str, Any]:
        columns = {
            "units": [" ".join(step.move.executed) for step in steps],
            "label": [" ".join(step.action) for step in steps],
        }
        for name in columns:
            self._declare_feature(episode, name, "string", [1])
        return columns

    def _number_columns(
        self, episode: Episode, steps: Sequence[Step], episode_index: int
    ) -> dict[str, Any]:
        count = len(steps)
        tasks = [step.observation.task for step in steps]
        for task in tasks:
            self._task_indices.setdefault(task, len(self._task_indices))
        states, actions = self._states_and_actions(episode, steps)
        arrays: dict[str, Array] = {
            "observation.state": states,
            "action": actions,
            "timestamp": (np.arange(count) / FPS).astype(np.float32),
            "frame_index": np.arange(count),
            "episode_index": np.full(count, episode_index),
            "index": self.frame_count + np.arange(count),
            "task_index": np.array([self._task_indices[task] for task in tasks]),
        }
        for name, values in arrays.items():
            samples = values.reshape(count, -1)
            self._declare_feature(episode, name, values.dtype.name, [samples.shape[1]])
            self._samples[name].append(samples)
        return {name: values.tolist() for name, values in arrays.items()}

    def _declare_pictures(self, episode: Episode, steps: Sequence[Step]) -> None:
        for camera in episode.header.setup.cameras:
            name = picture_feature(camera)
            # To save time, the statistics use every 8th row and column of one picture per episode.
            # LeRobot expects them per colour channel, in the shape (3, 1, 1).
            picture = steps[len(steps) // 2].observation.images[camera]
            self._declare_feature(episode, name, "image", list(picture.shape))
            self._samples[name].append(picture[::8, ::8].reshape(-1, 3, 1, 1))

    def _states_and_actions(self, episode: Episode, steps: Sequence[Step]) -> tuple[Array, Array]:
        """Return two arrays of shape (steps, arms * 8), laid out as in `ARM_DIMENSIONS`."""
        values = np.array([_state_and_action(step) for step in steps])  # (steps, 2, arms, 8)
        if np.isnan(values).any():
            raise ShowHarnessError(
                f"The episode {episode.id} was imported without poses or gripper widths, which "
                "LeRobot needs. Delete it, or export as alpaca."
            )
        if self._reference_quaternions is None:
            self._reference_quaternions = values[0, 0, :, QUATERNION].copy()
        _align_quaternion_signs(values, self._reference_quaternions)
        values = values.astype(np.float32).reshape(len(steps), 2, -1)
        return values[:, 0], values[:, 1]

    def _declare_feature(self, episode: Episode, name: str, dtype: str, shape: list[int]) -> None:
        """Add a feature to the metadata, or check that it is the same as in earlier episodes."""
        names = _dimension_names(name, dtype, episode.header.setup.arms)
        feature = {"dtype": dtype, "shape": shape, "names": names}
        declared = self._features.setdefault(name, feature)
        if declared != feature:
            raise ShowHarnessError(
                f"LeRobot needs one picture size per camera, but {name} is {shape} in {episode.id} "
                f"and {declared['shape']} before it. Export them from separate folders."
            )

    def _output_path(self, name: str) -> Path:
        """Return the path for a file of the export, and create its folder."""
        path = self._out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _state_and_action(step: Step) -> Array:
    """Return each arm's measured state and its setpoint, with shape (2, arms, 8)."""
    state = [(*arm.pose, arm.gripper_width) for arm in step.observation.arm_states]
    setpoints = zip(step.setpoint_poses, step.setpoint_closed, strict=True)
    action = [(*pose, closed) for pose, closed in setpoints]
    return np.array([state, action], dtype=float)


def _align_quaternion_signs(values: Array, reference: Array) -> None:
    """Negate quaternions in place, so that each is close to the one before it.

    q and -q are the same rotation, but a change of sign looks like a large jump to a network.

    Args:
        values: States and actions, with shape (steps, 2, arms, 8).
        reference: The quaternions to align the first state with, with shape (arms, 4).
    """
    previous = reference
    for state_and_action in values:
        for arm_values in state_and_action:
            is_flipped = (arm_values[:, QUATERNION] * previous).sum(axis=1) < 0
            arm_values[is_flipped, QUATERNION] *= -1
            previous = arm_values[:, QUATERNION]


def _dimension_names(feature_name: str, dtype: str, arm_count: int) -> list[str] | None:
    if dtype == "image":
        return ["height", "width", "channels"]
    if feature_name not in ARM_DIMENSIONS:
        return None
    prefixes = [""] if arm_count == 1 else ["left_", "right_"]
    return [prefix + name for prefix in prefixes for name in ARM_DIMENSIONS[feature_name]]


def _frames(
    columns: dict[str, Any], steps: Sequence[Step], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield each step's row, with its pictures as they are stored."""
    for index, step in enumerate(steps):
        row = {name: values[index] for name, values in columns.items()}
        for camera, file in picture_files(step).items():
            row[picture_feature(camera)] = {"bytes": file}
        yield pa.RecordBatch.from_pylist([row], schema)


def _column_type(feature: dict[str, Any]) -> Any:
    """Return the `datasets` type that stores a LeRobot feature."""
    if feature["dtype"] == "image":
        return datasets.Image()
    value_type = datasets.Value(feature["dtype"])
    (length,) = feature["shape"]
    return value_type if length == 1 else datasets.List(value_type, length)
