"""Synthetic rollouts, built to the layout of the original Show-Harness."""

import cmath
import json
import math

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from showharness.data.episodes import read_episodes

TOKENS = ("MV_FWD", "MV_LEFT", "MV_BACK", "GRASP", "MV_UP")
FLIPPED = ["MV_BACK", "MV_LEFT", "MV_FWD", "GRASP", "MV_UP"]


def rollout(folder, tokens=TOKENS, about=None, spin=0.15, sides=(), heading=None, **changes):
    """`spin` is how far ROTATE_CW turns about the base's z axis.

    With a `heading` in degrees, the arm travels, and its moves follow its gripper.
    """
    place = 0.4
    dice, yaw, rows = np.random.default_rng(list(folder.name.encode())), 0, []
    for step, token in enumerate(tokens):
        quat = Rotation.from_euler("xz", (math.pi, yaw)).as_quat().tolist()
        arm = {"token": token, "kind": "move", "gripper_closed": None, "gripper_width": 0.04}
        arm |= {"ee_pose": [place.real, place.imag, step / 100, *quat]} | changes
        row = dict(zip(sides, (arm, arm | {"token": "STILL"}), strict=True)) if sides else arm
        for camera in ("agentview", *([f"wrist_{side}" for side in sides] or ["wrist"])):
            (folder / camera).mkdir(parents=True, exist_ok=True)
            row[camera] = f"{camera}/{step:04}.png"
            Image.fromarray(dice.integers(0, 255, (24, 32, 3), "uint8")).save(folder / row[camera])
        rows.append(row | {"step": step, "time": 1.76e9 + step})
        if heading is not None:
            way = {"MV_FWD": 1, "MV_BACK": -1, "MV_LEFT": 1j, "MV_RIGHT": -1j}.get(token, 0)
            place += way * cmath.rect(0.02, math.radians(heading) + yaw)
        yaw += spin * {"ROTATE_CW": 1, "ROTATE_CCW": -1}.get(token, 0)
    (folder / "actions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if about is not None:
        (folder / "metadata.json").write_text(json.dumps({"task": "Pick it up"} | about))
    return folder


def released(folder, embodiments=("franka", "piper"), tokens=TOKENS):
    records, lines = [], []
    for number, embodiment in enumerate(embodiments):
        name = f"rollout_{number:03}"
        rollout(folder / "metadata" / name, ["MV_DOWN"] * 5)
        for frame, token in (*enumerate(tokens), (4, "DONE")):
            images = [f"metadata/{name}/{view}/{frame:04}.png" for view in ("agentview", "wrist")]
            records.append({"instruction": "<image><image>", "output": token, "images": images})
        lines.append(json.dumps({"episode": name, "embodiment": embodiment, "task": embodiment}))
    (folder / "rollouts.json").write_text(json.dumps(records[::-1]))
    (folder / "episodes.jsonl").write_text("\n".join(lines))


def actions(folder):
    return [[" ".join(step.action) for step in e.steps()] for e in read_episodes(folder)]
