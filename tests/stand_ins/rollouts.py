"""Stands in for data from the original Show-Harness: synthetic files in its two layouts."""

import cmath
import json
import math

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from showharness.data.episodes import read_episodes

TOKENS = ("MV_FWD", "MV_LEFT", "MV_BACK", "GRASP", "MV_UP")
FLIPPED_TOKENS = ["MV_BACK", "MV_LEFT", "MV_FWD", "GRASP", "MV_UP"]
"""`TOKENS`, with forward and back exchanged."""


def write_rollout(folder, tokens=TOKENS, about=None, spin=0.15, sides=(), heading=None, **changes):
    """Write one recorded rollout, with pictures of random noise, and return its folder.

    Args:
        tokens: The action at each step.
        about: Fields of metadata.json. With `None`, that file is not written.
        spin: How far ROTATE_CW turns the gripper about the base's z axis, in radians.
        sides: The names of two arms, of which the second stays still. Empty for one arm.
        heading: The direction of MV_FWD at the start, in degrees, which then turns with the
            gripper. With `None`, the arm does not move horizontally.
        changes: Fields to replace in each arm's record at every step.
    """
    rng = np.random.default_rng(list(folder.name.encode()))
    wrist_cameras = [f"wrist_{side}" for side in sides] or ["wrist"]
    position = 0.4  # x + iy, so that a multiplication rotates a move
    yaw = 0
    rows = []
    for step, token in enumerate(tokens):
        quat = Rotation.from_euler("xz", (math.pi, yaw)).as_quat().tolist()
        arm = {"token": token, "kind": "move", "gripper_closed": None, "gripper_width": 0.04}
        arm |= {"ee_pose": [position.real, position.imag, step / 100, *quat]} | changes
        row = dict(zip(sides, (arm, arm | {"token": "STILL"}), strict=True)) if sides else arm
        for camera in ("agentview", *wrist_cameras):
            (folder / camera).mkdir(parents=True, exist_ok=True)
            row[camera] = f"{camera}/{step:04}.png"
            Image.fromarray(rng.integers(0, 255, (24, 32, 3), "uint8")).save(folder / row[camera])
        rows.append(row | {"step": step, "time": 1.76e9 + step})
        if heading is not None:
            direction = {"MV_FWD": 1, "MV_BACK": -1, "MV_LEFT": 1j, "MV_RIGHT": -1j}.get(token, 0)
            position += direction * cmath.rect(0.02, math.radians(heading) + yaw)
        yaw += spin * {"ROTATE_CW": 1, "ROTATE_CCW": -1}.get(token, 0)
    (folder / "actions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if about is not None:
        (folder / "metadata.json").write_text(json.dumps({"task": "Pick it up"} | about))
    return folder


def write_released_dataset(folder, embodiments=("franka", "piper"), tokens=TOKENS):
    """Write a dataset in the layout of the published one, with an episode for each embodiment.

    Its records are in reverse order, and its rollouts' own tokens are all MV_DOWN. A test can
    therefore tell that the importer sorts the records, and takes the actions from them.
    """
    records, lines = [], []
    for number, embodiment in enumerate(embodiments):
        name = f"rollout_{number:03}"
        write_rollout(folder / "metadata" / name, ["MV_DOWN"] * 5)
        for frame, token in (*enumerate(tokens), (4, "DONE")):
            images = [f"metadata/{name}/{view}/{frame:04}.png" for view in ("agentview", "wrist")]
            records.append({"instruction": "<image><image>", "output": token, "images": images})
        lines.append(json.dumps({"episode": name, "embodiment": embodiment, "task": embodiment}))
    (folder / "rollouts.json").write_text(json.dumps(records[::-1]))
    (folder / "episodes.jsonl").write_text("\n".join(lines))


def read_actions(folder):
    """Return the actions of each episode in one of our datasets, as strings."""
    return [
        [" ".join(step.action) for step in episode.steps()] for episode in read_episodes(folder)
    ]
