"""A step, and the row that stores it."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image as PILImage
from pydantic import BaseModel, ConfigDict, Field

from showharness.errors import ShowHarnessError
from showharness.types import ArmState, Move, Observation, Picture, Setup, Source
from showharness.units import Action, Unit

METADATA_KEY = b"showharness"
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
class Outcome:
    success: bool
    end_reason: EndReason

    @property
    def is_cut_short(self) -> bool:
        return self.end_reason in ("interrupted", "crashed")


class Header(BaseModel):
    """What each file says of its episode. It never holds an address or a path."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    setup: Setup
    task_name: str
    seed: int | None
    """The simulated layout. An imported episode has none."""
    shift: str = "none"
    """How the simulated scene differed from the usual one."""
    outcome: Outcome = Outcome(success=False, end_reason="crashed")
    """Until the episode is saved, what would be true if it never were."""
    table_z: float | None = Field(default=None, exclude_if=lambda z: z is None)
    """For an imported episode, the table's height in its source's frame, taken off every pose."""

    @property
    def has_table_heights(self) -> bool:
        """Whether a pose's z is the height above the table, as it is on every live rig."""
        return self.seed is not None or self.table_z is not None


@dataclass(frozen=True)
class Step:
    timestamp: float
    """Unix seconds, when the observation was taken."""
    observation: Observation
    action: Action
    """The label."""
    source: Source
    move: Move
    setpoint_poses: tuple[tuple[float, ...], ...]
    """What each arm was commanded to by this step, laid out as `ArmState.pose`."""
    setpoint_closed: tuple[bool, ...]
    excluded: bool = False
    probabilities: tuple[Mapping[Unit, float], ...] = field(default=(), compare=False)
    """A model's, for a live step. They are not stored."""


def arrow_schema(header: Header) -> pa.Schema:
    from datasets import Features, Image, List, Value  # slow to import, and reading needs none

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
        history=Value("int32"),
        excluded=flag,
        state_pose=List(List(number)),
        state_joints=List(List(number)),
        state_gripper_width=List(number),
        state_gripper_closed=List(flag),
        setpoint_pose=List(List(number)),
        setpoint_gripper_closed=List(flag),
    )
    return with_header(features.arrow_schema, header)


def with_header(schema: pa.Schema, header: Header) -> pa.Schema:
    return schema.with_metadata({**schema.metadata, METADATA_KEY: header.model_dump_json()})


def header_of(file: pa.Schema | pq.FileMetaData) -> Header:
    if METADATA_KEY not in (file.metadata or {}):
        raise ValueError("showharness did not write it")
    return Header.model_validate_json(file.metadata[METADATA_KEY])


def to_row(episode_id: str, index: int, step: Step) -> dict[str, Any]:
    seen, move = step.observation, step.move
    return {
        "episode_id": episode_id,
        "step": index,
        "timestamp": step.timestamp,
        "task": seen.task,
        "subtask": seen.subtask,
        **{f"image_{name}": {"bytes": png(picture)} for name, picture in seen.images.items()},
        "action": step.action,
        "executed": move.executed,
        "step_m": move.step_m,
        "step_rad": move.step_rad,
        "result": move.result,
        "reason": move.reason,
        "source": step.source,
        "history": len(seen.past),
        "excluded": step.excluded,
        "state_pose": [arm.pose for arm in seen.arm_states],
        "state_joints": [arm.joints for arm in seen.arm_states],
        "state_gripper_width": [arm.gripper_width for arm in seen.arm_states],
        "state_gripper_closed": [arm.gripper_closed for arm in seen.arm_states],
        "setpoint_pose": step.setpoint_poses,
        "setpoint_gripper_closed": step.setpoint_closed,
    }


def from_rows(rows: Iterable[Mapping[str, Any]]) -> list[Step]:
    """An episode's steps, each with the observation that was made live."""
    steps: list[Step] = []
    moves: tuple[Move, ...] = ()
    for row in rows:
        steps.append(_from_row(row, moves[max(0, len(moves) - row["history"]) :]))
        moves += (steps[-1].move,)
    return steps


def _from_row(row: Mapping[str, Any], past: tuple[Move, ...]) -> Step:
    arms = zip(
        map(tuple, row["state_pose"]),
        map(tuple, row["state_joints"]),
        row["state_gripper_width"],
        row["state_gripper_closed"],
        strict=True,
    )
    files = {k.removeprefix("image_"): v["bytes"] for k, v in row.items() if k.startswith("image_")}
    states = tuple(ArmState(*arm) for arm in arms)
    executed = tuple(map(Unit, row["executed"]))
    return Step(
        timestamp=row["timestamp"],
        observation=Observation(row["task"], row["subtask"], Pictures(files), states, past),
        action=tuple(map(Unit, row["action"])),
        source=row["source"],
        move=Move(executed, row["step_m"], row["step_rad"], row["result"], row["reason"]),
        setpoint_poses=tuple(map(tuple, row["setpoint_pose"])),
        setpoint_closed=tuple(row["setpoint_gripper_closed"]),
        excluded=row["excluded"],
    )


def png(picture: Picture) -> bytes:
    """Lossless, so that training sees the very pixels that a live policy would."""
    file = io.BytesIO()
    PILImage.fromarray(picture).save(file, "PNG", compress_level=3)
    return file.getvalue()


class Pictures(Mapping[str, Picture]):
    """Decodes a picture only when it is asked for."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    def __getitem__(self, camera: str) -> Picture:
        try:
            return np.array(PILImage.open(io.BytesIO(self.files[camera])).convert("RGB"))
        except (OSError, SyntaxError, PILImage.DecompressionBombError) as error:
            raise ShowHarnessError(
                f"A picture from the camera {camera} is damaged. Copy the files again."
            ) from error

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
