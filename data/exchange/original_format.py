"""The files of a rollout from the original Show-Harness: `metadata.json` and `actions.jsonl`.

A rollout is one recorded episode. A token is the name of an action, such as `MV_FWD`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat

from showharness.data.exchange.source_files import find_entry, load_json_lines, resolve_picture
from showharness.types import ArmState

ACTIONS_FILE = "actions.jsonl"
METADATA_FILE = "metadata.json"
LowerCaseText = Annotated[str, BeforeValidator(lambda text: str(text or "").strip().lower())]


class SceneMetadata(BaseModel):
    """What the original's simulator records about its scene."""

    z_table_m: FiniteFloat | None = None
    """The z of the table in the robot's base frame, in metres."""


class RolloutMetadata(BaseModel):
    """The fields of `metadata.json` that the import uses. Any of them may be missing."""

    task: str | None = None
    task_text: str | None = None
    """Another key for the instruction, which is used if `task` is empty."""
    robot: LowerCaseText = ""
    step_m: float | None = Field(default=None, gt=0, le=0.2)
    yaw_step_rad: float | None = Field(default=None, gt=0, le=math.pi)
    success: bool | None = None
    num_steps: int | None = None
    sim_scene: SceneMetadata = SceneMetadata()


class ArmRow(BaseModel):
    """One arm's token, and its state before that token ran.

    The `repr` of this class goes into each imported episode's id. So its name and fields must not
    change, or importing a rollout again would add it a second time.
    """

    token: LowerCaseText
    kind: LowerCaseText = ""
    """The type of the step. Only scripted rollouts have the kinds `grasp` and `release`."""
    gripper_closed: bool | None = None
    ee_pose: Annotated[tuple[FiniteFloat, ...], Field(min_length=7, max_length=7)] | None = None
    """The end effector's x, y and z in metres, then its quaternion."""
    gripper_width: float | None = None

    def to_state(self, assume_closed: bool, scalar_first: bool) -> ArmState:
        """Return the arm's state, with NaN for the numbers that were not recorded.

        Args:
            assume_closed: The gripper's state, for a row that does not record it.
            scalar_first: Whether the recorded quaternion is w, x, y, z. We use x, y, z, w.
        """
        pose = self.ee_pose or (math.nan,) * 7
        if scalar_first:
            pose = (*pose[:3], *pose[4:], pose[3])
        return ArmState(
            pose=pose,
            joints=(),
            gripper_width=math.nan if self.gripper_width is None else self.gripper_width,
            gripper_closed=assume_closed if self.gripper_closed is None else self.gripper_closed,
        )


@dataclass(frozen=True)
class RolloutRow:
    """One line of `actions.jsonl`, which is one step."""

    arms: tuple[ArmRow, ...]
    pictures: dict[str, Path]
    """The picture files, by our names for the cameras."""
    time: float
    """Unix seconds, or 0 if the time was not recorded."""

    @classmethod
    def parse(cls, line: dict[str, Any], folder: Path) -> Self:
        """Validate a line of one arm or two. Its picture paths are relative to `folder`."""
        if "left" in line:
            arms = [line["left"], line["right"]]
            wrist_cameras = ["wrist_left", "wrist_right"]
        else:
            arms = [line]
            wrist_cameras = ["wrist"]
        arm_rows = tuple(ArmRow.model_validate(arm) for arm in arms)
        pictures = {"scene": resolve_picture(folder, line["agentview"])}
        for camera in wrist_cameras:
            pictures[camera] = resolve_picture(folder, line[camera])
        return cls(arm_rows, pictures, float(line.get("time") or 0))


def read_rows(folder: Path) -> list[RolloutRow]:
    """Read the `actions.jsonl` of a rollout's folder."""
    file = find_entry(folder, ACTIONS_FILE)
    return load_json_lines(file, lambda line: RolloutRow.parse(line, folder))
