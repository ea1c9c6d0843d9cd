"""The stored format of an episode: its header, its steps, and the Parquet row of each step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field

from showharness.data.pictures import EncodedPictures, PictureFiles
from showharness.types import ArmState, DecisionSource, Move, Observation, Setup
from showharness.units import Action, Unit

METADATA_KEY = b"showharness"
"""The key of the header in a Parquet file's metadata."""
EndReason = Literal[
    "done",
    "max_steps",
    "refused",
    "blocked",
    "halted",
    "abandoned",
    "interrupted",
    "crashed",
    "imported",
]


@dataclass(frozen=True)
class EpisodeOutcome:
    """Whether an episode succeeded, and why it ended."""

    success: bool
    end_reason: EndReason

    @property
    def is_cut_short(self) -> bool:
        """True if the program was stopped or crashed before the episode could end."""
        return self.end_reason in ("interrupted", "crashed")


@dataclass(frozen=True)
class PolicyOrigin:
    """Which policy drove in an episode."""

    name: str
    """The value of `--policy`, without any folder or network address."""
    identity: str = ""
    """A hash of a tuned model's weights and manifest. It is empty for other policies."""


class EpisodeHeader(BaseModel):
    """The facts about a whole episode, stored as JSON in its file's metadata.

    Datasets are shared, so a header never holds a network address or a path.
    """

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    setup: Setup
    task_name: str
    """The name of the simulated task, such as `lift`. Empty if the episode is not simulated."""
    seed: int | None
    """The seed of the simulated layout. None for an episode imported from another tool."""
    shift: str = "none"
    """How the simulated scene differed from the usual one."""
    outcome: EpisodeOutcome = EpisodeOutcome(success=False, end_reason="crashed")
    """The default is stored during recording, so it is what remains after a crash."""
    # None is left out of the JSON. Merging and pushing compare episode files byte by byte, so a
    # `"table_z": null` would make a new import of a rollout conflict with a stored import of it.
    table_z: float | None = Field(default=None, exclude_if=lambda z: z is None)
    """For an imported episode, the z of the table top in the robot's base frame, in metres. This
    value was subtracted from the z of every pose."""
    simulator_success: bool | None = Field(default=None, exclude_if=lambda said: said is None)
    """Whether the simulator saw the task done when an operator saved the episode. `outcome` has the
    operator's verdict. It is None for every other episode."""
    rig: str | None = Field(default=None, exclude_if=lambda kind: kind is None)
    """The kind of rig that made the episode, as in `Rig.kind`, if that is known."""
    policy: PolicyOrigin | None = Field(default=None, exclude_if=lambda origin: origin is None)
    """The policy that chose some or all of the steps, if one did."""

    @property
    def has_table_heights(self) -> bool:
        """True if a pose's z is the height above the table, as in all episodes that we record."""
        return self.seed is not None or self.table_z is not None


@dataclass(frozen=True)
class Step:
    """One step of an episode: the observation, the chosen action, and what the arms did."""

    timestamp: float
    """Unix seconds, when the observation was taken."""
    observation: Observation
    action: Action
    """The training label: one unit (a discrete action such as `MV_LEFT`) for each arm. The label
    may differ from what was executed."""
    source: DecisionSource
    """Who chose the label."""
    move: Move
    """What was executed, and its result."""
    setpoint_poses: tuple[tuple[float, ...], ...]
    """The pose that this step commanded for each arm, in the same format as `ArmState.pose`."""
    setpoint_closed: tuple[bool, ...]
    """For each arm, True if the gripper is commanded to be closed after this step."""
    excluded: bool = False
    """True if the step is left out of training. The step still appears among the past moves of
    later steps."""
    probabilities: tuple[Mapping[Unit, float], ...] = field(default=(), compare=False)
    """For each arm, the probability that a model gave to each unit. This is not stored."""


def arrow_schema(header: EpisodeHeader) -> pa.Schema:
    """Return the columns of an episode file, with the header in the schema's metadata."""
    from datasets import Features, Image, List, Value  # slow to import, and only writing needs it

    text, number, flag = Value("string"), Value("float64"), Value("bool")
    features = Features(
        episode_id=text,
        step=Value("int32"),
        timestamp=number,
        task=text,
        subtask=text,
        **{f"image_{camera}": Image() for camera in header.setup.cameras},
        action=List(text),
        executed=List(text),
        step_m=number,
        step_rad=number,
        result=text,
        reason=text,
        source=text,
        history=Value("int32"),  # the number of past moves in the observation
        excluded=flag,
        state_pose=List(List(number)),
        state_joints=List(List(number)),
        state_gripper_width=List(number),
        state_gripper_closed=List(flag),
        setpoint_pose=List(List(number)),
        setpoint_gripper_closed=List(flag),
    )
    return with_header(features.arrow_schema, header)


def with_header(schema: pa.Schema, header: EpisodeHeader) -> pa.Schema:
    """Return a copy of the schema that holds this header."""
    return schema.with_metadata({**schema.metadata, METADATA_KEY: header.model_dump_json()})


def read_header(file: pa.Schema | pq.FileMetaData) -> EpisodeHeader:
    """Read the header from a schema, or from the footer of a Parquet file."""
    if METADATA_KEY not in (file.metadata or {}):
        raise ValueError("showharness did not write it")
    return EpisodeHeader.model_validate_json(file.metadata[METADATA_KEY])


def to_row(episode_id: str, index: int, step: Step) -> dict[str, Any]:
    """Convert a step to a row without pictures. `index` is its number in its episode, from 0."""
    observation = step.observation
    move = step.move
    return {
        "episode_id": episode_id,
        "step": index,
        "timestamp": step.timestamp,
        "task": observation.task,
        "subtask": observation.subtask,
        "action": step.action,
        "executed": move.executed,
        "step_m": move.step_m,
        "step_rad": move.step_rad,
        "result": move.result,
        "reason": move.reason,
        "source": step.source,
        "history": len(observation.past),
        "excluded": step.excluded,
        "state_pose": [arm.pose for arm in observation.arm_states],
        "state_joints": [arm.joints for arm in observation.arm_states],
        "state_gripper_width": [arm.gripper_width for arm in observation.arm_states],
        "state_gripper_closed": [arm.gripper_closed for arm in observation.arm_states],
        "setpoint_pose": step.setpoint_poses,
        "setpoint_gripper_closed": step.setpoint_closed,
    }


def from_rows(rows: Iterable[Mapping[str, Any]], pictures: Iterable[PictureFiles]) -> list[Step]:
    """Convert an episode's rows to steps, with the observations as they were during recording."""
    steps: list[Step] = []
    moves: tuple[Move, ...] = ()
    for row, files in zip(rows, pictures, strict=False):
        # A row stores only the length of its history. The moves themselves are in earlier rows.
        history_start = max(0, len(moves) - row["history"])
        step = _from_row(row, files, moves[history_start:])
        steps.append(step)
        moves += (step.move,)
    return steps


def _from_row(row: Mapping[str, Any], files: PictureFiles, past: tuple[Move, ...]) -> Step:
    arms = zip(
        map(tuple, row["state_pose"]),
        map(tuple, row["state_joints"]),
        row["state_gripper_width"],
        row["state_gripper_closed"],
        strict=True,
    )
    states = tuple(ArmState(*arm) for arm in arms)
    executed = tuple(map(Unit, row["executed"]))
    return Step(
        timestamp=row["timestamp"],
        observation=Observation(row["task"], row["subtask"], EncodedPictures(files), states, past),
        action=tuple(map(Unit, row["action"])),
        source=row["source"],
        move=Move(executed, row["step_m"], row["step_rad"], row["result"], row["reason"]),
        setpoint_poses=tuple(map(tuple, row["setpoint_pose"])),
        setpoint_closed=tuple(row["setpoint_gripper_closed"]),
        excluded=row["excluded"],
    )


def picture_files(step: Step) -> PictureFiles:
    """Return the pictures of a step that was read from a dataset, as they are stored."""
    assert isinstance(step.observation.images, EncodedPictures)
    return step.observation.images.files
