"""The few facts about an episode by which `data list` judges it. No picture is read for them."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from showharness.data.checksums import open_checked
from showharness.data.episodes import TWIN_SUFFIX, Episode, explain_read_errors
from showharness.types import EMPTY_GRASP_M

COLUMNS = (
    "episode_id",
    "task",
    "executed",
    "step_m",
    "source",
    "state_pose",
    "state_gripper_width",
    "state_gripper_closed",
    "setpoint_gripper_closed",
)
BestGrip = Literal["open", "empty", "holding", "unknown"]
"""The most that any gripper did in an episode: it stayed open, closed on nothing, or held
something. It is unknown if a gripper closed, but its width was not recorded afterwards."""


@dataclass(frozen=True)
class EpisodeFacts:
    """A summary of one episode, whose size does not depend on the episode's length."""

    episode: Episode
    recorded_id: str
    """The id in the episode's rows. A file that was copied or renamed keeps it."""
    task: str
    steps: int
    length_m: float
    """The sum of all steps' sizes, which compares episodes that have different step sizes."""
    grip: BestGrip
    is_confirmed: bool
    """Whether a simulator saw the task done."""
    fingerprint: bytes
    """A hash that is the same for episodes with the same scene and the same moves."""

    @classmethod
    def read(cls, episode: Episode) -> Self:
        """Summarise a saved episode."""
        rows = episode.table(COLUMNS).to_pydict()
        return cls(
            episode=episode,
            recorded_id=rows["episode_id"][0],
            task=rows["task"][0],
            steps=len(rows["task"]),
            length_m=sum(rows["step_m"]),
            grip=_best_grip(rows),
            is_confirmed=_is_confirmed(episode, rows),
            fingerprint=_fingerprint(episode, rows),
        )

    @property
    def is_twin(self) -> bool:
        """Whether the episode is a twin, or a copy of one."""
        return self.episode.is_twin or self.recorded_id.endswith(TWIN_SUFFIX)

    @property
    def verb(self) -> str:
        """The instruction's first word, in small letters."""
        return re.split(r"\W", self.task.casefold())[0]


def _best_grip(rows: Mapping[str, list[Any]]) -> BestGrip:
    steps = zip(rows["state_gripper_width"], rows["state_gripper_closed"], strict=True)
    closed_widths = [
        width for step in steps for width, is_closed in zip(*step, strict=True) if is_closed
    ]
    if any(width > EMPTY_GRASP_M for width in closed_widths):
        return "holding"
    before, after = rows["state_gripper_closed"][-1], rows["setpoint_gripper_closed"][-1]
    closes_in_last_step = sum(after) > sum(before)
    if closes_in_last_step or any(map(math.isnan, closed_widths)):
        return "unknown"
    return "empty" if closed_widths else "open"


def _is_confirmed(episode: Episode, rows: Mapping[str, list[Any]]) -> bool:
    header = episode.header
    if header.simulator_success is not None:
        return header.simulator_success
    # Without an operator, the stored outcome of a simulated episode is the simulator's own.
    has_operator = not {"human", "agent", "intervention"}.isdisjoint(rows["source"])
    return bool(header.task_name) and header.outcome.success and not has_operator


def _fingerprint(episode: Episode, rows: Mapping[str, list[Any]]) -> bytes:
    header = episode.header
    # A real rig's seed says nothing about its scene, and an imported episode may have no poses.
    scene = (header.task_name, header.seed, header.shift) if header.task_name else _sizes(episode)
    return hashlib.sha256(repr((scene, rows["executed"], rows["state_pose"])).encode()).digest()


def _sizes(episode: Episode) -> list[int]:
    """Return the stored sizes of an episode's pictures, which the file's footer lists."""
    with explain_read_errors(episode.path), open_checked(episode.path) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        columns = (group.column(index) for group in groups for index in range(group.num_columns))
        return [
            column.total_uncompressed_size
            for column in columns
            if column.path_in_schema.startswith("image_")
        ]
