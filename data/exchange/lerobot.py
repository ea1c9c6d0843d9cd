"""LeRobot's format, v3.0, with continuous states and actions and the pictures embedded."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from showharness.data.episodes import Episode
from showharness.data.exchange.statistics import Array, statistics
from showharness.data.exchange.stretches import stretches
from showharness.data.schema import Pictures, Step
from showharness.errors import ShowHarnessError
from showharness.progress import track
from showharness.units import STEP_M, STEP_RAD

FPS = 5
"""Nominal: LeRobot wants a rate, and steps have none."""
CHUNK = 1000
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
POSE_STEP = (STEP_M,) * 3 + (math.sin(STEP_RAD / 2),) * 4
ARM_STEPS = {"observation.state": (*POSE_STEP, STEP_M), "action": (*POSE_STEP, 0.5)}
"""How much one step changes each of an arm's numbers."""
PICTURE_SPREAD = 0.1


def export_lerobot(episodes: Sequence[Episode], out: Path) -> int:
    """Write each unbroken stretch of what ran as a LeRobot episode. Say how many steps."""
    export = _Export(out)
    first: dict[bool, str] = {}
    for episode in track(episodes, "Exporting"):
        for steps in stretches(episode):
            export.add(episode, steps)
            first.setdefault(episode.header.has_table_heights, episode.id)
        if len(first) > 1:
            raise ShowHarnessError(
                f"Heights are measured from the table in {first[True]}, but not in the imported "
                f"{first[False]}. Import it again with --table-height, or export them from "
                "separate folders."
            )
    if export.frames:
        export.finish()
    return export.frames


class _Export:
    def __init__(self, out: Path) -> None:
        self._out, self.frames = out, 0
        self._tasks: dict[str, int] = {}
        self._episodes: list[dict[str, Any]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._samples: dict[str, list[Array]] = defaultdict(list)
        self._upright: Array | None = None

    def add(self, episode: Episode, steps: Sequence[Step]) -> None:
        number, count = len(self._episodes), len(steps)
        tasks = [step.observation.task for step in steps]
        numbers: dict[str, Any] = self._motion(episode, steps) | {
            "timestamp": (np.arange(count) / FPS).astype(np.float32),
            "frame_index": np.arange(count),
            "episode_index": np.full(count, number),
            "index": self.frames + np.arange(count),
            "task_index": np.array([self._tasks.setdefault(t, len(self._tasks)) for t in tasks]),
        }
        columns: dict[str, Any] = {
            "units": [" ".join(step.move.executed) for step in steps],
            "label": [" ".join(step.action) for step in steps],
        }
        for name in columns:
            self._declare(episode, name, "string", [1])
        for name, values in numbers.items():
            samples, columns[name] = values.reshape(count, -1), values.tolist()
            self._declare(episode, name, values.dtype.name, [samples.shape[1]])
            self._samples[name].append(samples)
        for camera in episode.header.setup.cameras:
            name, middle = (
                f"observation.images.{camera}",
                steps[count // 2].observation.images[camera],
            )
            self._declare(episode, name, "image", list(middle.shape))
            self._samples[name].append(middle[::8, ::8].reshape(-1, 3, 1, 1))
            columns[name] = [{"bytes": _file(step, camera)} for step in steps]
        chunk, file = divmod(number, CHUNK)
        features = datasets.Features({name: _column(f) for name, f in self._features.items()})
        table = pa.Table.from_pydict(columns, features.arrow_schema)
        pq.write_table(table, self._path(DATA_PATH.format(chunk_index=chunk, file_index=file)))
        self._episodes.append(
            {
                "episode_index": number,
                "tasks": list(dict.fromkeys(tasks)),
                "length": count,
                "dataset_from_index": self.frames,
                "dataset_to_index": self.frames + count,
                "data/chunk_index": chunk,
                "data/file_index": file,
                "meta/episodes/chunk_index": 0,
                "meta/episodes/file_index": 0,
            }
            | {
                f"stats/{name}/{statistic}": value
                for name, samples in self._samples.items()
                for statistic, value in _statistics(name, samples[-1], count).items()
            }
        )
        self.frames += count

    def finish(self) -> None:
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "fps": FPS,
            "total_episodes": len(self._episodes),
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "chunks_size": CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "splits": {"train": f"0:{len(self._episodes)}"},
            "data_path": DATA_PATH,
            "video_path": None,
            "features": self._features,
        }
        stats = {
            k: _statistics(k, np.concatenate(v), self.frames) for k, v in self._samples.items()
        }
        for name, content in (("meta/info.json", info), ("meta/stats.json", stats)):
            self._path(name).write_text(json.dumps(content, indent=2), encoding="utf-8")
        tasks = pd.Index(list(self._tasks), name="task")
        index = pd.DataFrame({"task_index": list(self._tasks.values())}, tasks)
        index.to_parquet(self._path("meta/tasks.parquet"))
        episodes = pa.Table.from_pylist(self._episodes)
        pq.write_table(episodes, self._path("meta/episodes/chunk-000/file-000.parquet"))

    def _motion(self, episode: Episode, steps: Sequence[Step]) -> dict[str, Array]:
        """Per arm, the pose with the gripper's width, and the setpoint with its command."""
        states = [[(*a.pose, a.gripper_width) for a in s.observation.arm_states] for s in steps]
        grips = np.array([step.setpoint_closed for step in steps])[..., None]
        both = np.stack([states, np.dstack([[s.setpoint_poses for s in steps], grips])], axis=1)
        if np.isnan(both).any():
            raise ShowHarnessError(
                f"The episode {episode.id} was imported without poses or gripper widths, which "
                "LeRobot needs. Delete it, or export as alpaca."
            )
        if self._upright is None:
            self._upright = both[0, 0, :, 3:7].copy()
        near = self._upright  # q and -q are one rotation, but a jump to a network
        for arms in both.reshape(-1, *both.shape[2:]):
            arms[(arms[:, 3:7] * near).sum(axis=1) < 0, 3:7] *= -1
            near = arms[:, 3:7]
        state, action = both.astype(np.float32).reshape(len(steps), 2, -1).swapaxes(0, 1)
        return {"observation.state": state, "action": action}

    def _declare(self, episode: Episode, name: str, dtype: str, shape: list[int]) -> None:
        sides = [""] if episode.header.setup.arms == 1 else ["left_", "right_"]
        grip = {"observation.state": "gripper_width", "action": "gripper_closed"}.get(name)
        names = [side + part for side in sides for part in (*POSE, grip)] if grip else None
        names = ["height", "width", "channels"] if dtype == "image" else names
        feature = {"dtype": dtype, "shape": shape, "names": names}
        if self._features.setdefault(name, feature) != feature:
            raise ShowHarnessError(
                f"LeRobot needs one size a camera, but {name} is {shape} in {episode.id} and "
                f"{self._features[name]['shape']} before it. Export them from separate folders."
            )

    def _path(self, name: str) -> Path:
        (self._out / name).parent.mkdir(parents=True, exist_ok=True)
        return self._out / name


def _file(step: Step, camera: str) -> bytes:
    assert isinstance(step.observation.images, Pictures)
    return step.observation.images.files[camera]


def _column(feature: dict[str, Any]) -> Any:
    if feature["dtype"] == "image":
        return datasets.Image()
    value, (length,) = datasets.Value(feature["dtype"]), feature["shape"]
    return value if length == 1 else datasets.List(value, length)


def _statistics(name: str, samples: Array, frames: int) -> dict[str, Any]:
    if samples.dtype == np.uint8:
        return statistics(samples / 255, frames, PICTURE_SPREAD)
    scale = np.resize(ARM_STEPS.get(name, 0), samples.shape[1])
    return statistics(samples.astype(float), frames, scale)
