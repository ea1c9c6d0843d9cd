"""Checks that the real LeRobot reads an export as the steps that ran, and normalises it well.

Usage: `lerobot_opens.py DATA EXPORT`, where DATA is our dataset and EXPORT is its LeRobot export.
It runs in LeRobot's own environment, with none of our code. `make lerobot` sets that up.
"""

import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import datasets
import numpy as np
import pyarrow.parquet as pq
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.processor.normalize_processor import NormalizerProcessorStep

data, export = sys.argv[1:]
exported = LeRobotDataset("local/export", root=export, delta_timestamps={"action": [0, 0.2]})
frames = [exported[index] for index in range(len(exported))]
headers = {f.stem: pq.read_schema(f).metadata[b"showharness"] for f in Path(data).glob("data/*")}
successes = {name for name, header in headers.items() if json.loads(header)["outcome"]["success"]}
with tempfile.TemporaryDirectory() as cache:
    original = datasets.load_dataset(data, split="train", cache_dir=cache)
    assert exported.num_episodes == len(successes)
    cameras = [name.removeprefix("image_") for name in original.column_names if "image_" in name]
    executed_rows = (
        row for row in original if row["episode_id"] in successes and row["result"] != "refused"
    )
    for frame, next_frame, row in zip(frames, [*frames[1:], None], executed_rows, strict=True):
        for camera in cameras:
            picture = frame[f"observation.images.{camera}"].permute(1, 2, 0).numpy()
            assert np.array_equal((255 * picture).round(), row[f"image_{camera}"])
        comparisons = [(frame["observation.state"], "state_pose", "state_gripper_width")]
        if row["result"] != "blocked":  # a blocked step did not reach its setpoint
            comparisons.append((frame["action"][0], "setpoint_pose", "setpoint_gripper_closed"))
        for vector, pose_column, grip_column in comparisons:
            # Each arm has eight numbers: a position, a quaternion and the gripper.
            for arm, pose, grip in zip(
                vector.numpy().reshape(-1, 8), row[pose_column], row[grip_column], strict=True
            ):
                assert np.allclose([*arm[:3], arm[7]], [*pose[:3], grip], atol=1e-6)
                assert np.isclose(abs(arm[3:7] @ pose[3:]), 1)
        texts = row["task"], " ".join(row["executed"]), " ".join(row["action"])
        assert (frame["task"], frame["units"], frame["label"]) == texts
        assert frame["action_is_pad"].tolist() == [False, "DONE" in row["executed"]]
        if "DONE" not in row["executed"]:
            gap = (next_frame["observation.state"] - frame["action"][0]).reshape(-1, 8)
            assert gap[:, :3].abs().max() < 0.006
assert np.shape(exported.meta.stats["observation.images.scene"]["mean"]) == (3, 1, 1)

# No kind of normalisation may magnify the noise in a dimension that hardly changes.
actions = torch.stack([frame["action"][0] for frame in frames])
is_constant = actions.std(dim=0) < 1e-3
assert is_constant.any()
with tempfile.TemporaryDirectory() as scratch:
    # Deleting an episode makes LeRobot rebuild the statistics from those of each episode.
    fewer = delete_episodes(exported, [0], f"{scratch}/fewer", "local/fewer")
    for stats in (exported.meta.stats, fewer.meta.stats):
        for mode in set(NormalizationMode) - {NormalizationMode.IDENTITY}:
            features = {"action": PolicyFeature(FeatureType.ACTION, actions.shape[1:])}
            normaliser = NormalizerProcessorStep(features, {FeatureType.ACTION: mode}, stats)
            normalised = normaliser({"action": actions})["action"]
            assert normalised[:, is_constant].abs().max() < 0.1, mode
            assert normalised.abs().max() < 50, mode
print(f"lerobot {version('lerobot')} returns the same {len(exported)} steps")
