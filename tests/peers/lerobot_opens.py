"""`lerobot_opens.py DATA EXPORT`: the real LeRobot returns what ran, and normalises it well.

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
theirs = LeRobotDataset("local/export", root=export, delta_timestamps={"action": [0, 0.2]})
frames = [theirs[index] for index in range(len(theirs))]
headers = {f.stem: pq.read_schema(f).metadata[b"showharness"] for f in Path(data).glob("data/*")}
successes = {name for name, header in headers.items() if json.loads(header)["outcome"]["success"]}
with tempfile.TemporaryDirectory() as cache:
    ours = datasets.load_dataset(data, split="train", cache_dir=cache)
    assert theirs.num_episodes == len(successes)
    cameras = [name.removeprefix("image_") for name in ours.column_names if "image_" in name]
    ran = (row for row in ours if row["episode_id"] in successes and row["result"] != "refused")
    for frame, later, row in zip(frames, [*frames[1:], None], ran, strict=True):
        for camera in cameras:
            picture = frame[f"observation.images.{camera}"].permute(1, 2, 0).numpy()
            assert np.array_equal((255 * picture).round(), row[f"image_{camera}"])
        for key, poses, grips in (
            (frame["action"][0], "setpoint_pose", "setpoint_gripper_closed"),
            (frame["observation.state"], "state_pose", "state_gripper_width"),
        )[row["result"] == "blocked" :]:
            for arm, pose, grip in zip(
                key.numpy().reshape(-1, 8), row[poses], row[grips], strict=True
            ):
                assert np.allclose([*arm[:3], arm[7]], [*pose[:3], grip], atol=1e-6)
                assert np.isclose(abs(arm[3:7] @ pose[3:]), 1)
        texts = row["task"], " ".join(row["executed"]), " ".join(row["action"])
        assert (frame["task"], frame["units"], frame["label"]) == texts
        assert frame["action_is_pad"].tolist() == [False, "DONE" in row["executed"]]
        if "DONE" not in row["executed"]:
            gap = (later["observation.state"] - frame["action"][0]).reshape(-1, 8)
            assert gap[:, :3].abs().max() < 0.006
assert np.shape(theirs.meta.stats["observation.images.scene"]["mean"]) == (3, 1, 1)

actions = torch.stack([frame["action"][0] for frame in frames])
still = actions.std(dim=0) < 1e-3
assert still.any()
with tempfile.TemporaryDirectory() as scratch:  # deleting adds up the episodes' own statistics
    fewer = delete_episodes(theirs, [0], f"{scratch}/fewer", "local/fewer")
    for stats in (theirs.meta.stats, fewer.meta.stats):
        for mode in set(NormalizationMode) - {NormalizationMode.IDENTITY}:
            features = {"action": PolicyFeature(FeatureType.ACTION, actions.shape[1:])}
            normaliser = NormalizerProcessorStep(features, {FeatureType.ACTION: mode}, stats)
            normalised = normaliser({"action": actions})["action"]
            assert normalised[:, still].abs().max() < 0.1, mode
            assert normalised.abs().max() < 50, mode
print(f"lerobot {version('lerobot')} returns the same {len(theirs)} steps")
