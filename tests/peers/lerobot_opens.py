"""`lerobot_opens.py DATA EXPORT`: the real LeRobot returns what the dataset holds.

It runs in LeRobot's own environment, with none of our code. `make lerobot` sets that up.
"""

import sys
import tempfile
from importlib.metadata import version

import datasets
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

data, export = sys.argv[1:]
theirs = LeRobotDataset("local/export", root=export, delta_timestamps={"action": [0, 0.2]})
with tempfile.TemporaryDirectory() as cache:
    ours = datasets.load_dataset(data, split="train", cache_dir=cache)
    assert (len(theirs), theirs.num_episodes) == (len(ours), len(set(ours["episode_id"])))
    cameras = [name.removeprefix("image_") for name in ours.column_names if "image_" in name]
    for index, row in enumerate(ours):
        frame = theirs[index]
        for camera in cameras:
            picture = frame[f"observation.images.{camera}"].permute(1, 2, 0).numpy()
            assert np.array_equal((255 * picture).round(), row[f"image_{camera}"])
        for key, poses, grips in (
            (frame["action"][0], "setpoint_pose", "setpoint_gripper_closed"),
            (frame["observation.state"], "state_pose", "state_gripper_width"),
        ):
            for arm, pose, grip in zip(
                key.numpy().reshape(-1, 8), row[poses], row[grips], strict=True
            ):
                assert np.allclose([*arm[:3], arm[7]], [*pose[:3], grip], atol=1e-6)
                assert np.isclose(abs(arm[3:7] @ pose[3:]), 1)
        assert (frame["task"], frame["units"]) == (row["task"], " ".join(row["action"]))
        assert frame["action_is_pad"].tolist() == [False, "DONE" in row["action"]]
assert np.shape(theirs.meta.stats["observation.images.scene"]["mean"]) == (3, 1, 1)
print(f"lerobot {version('lerobot')} returns the same {len(theirs)} steps")
