"""The rollout folders of the original Show-Harness, with one arm or two."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn, Self

from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat

from showharness.data.exchange.directions import ROBOTS, Directions
from showharness.data.exchange.files import (
    Draft,
    Found,
    Unusable,
    child,
    inside,
    read_json,
    read_lines,
    read_picture,
)
from showharness.data.schema import Header, Outcome, Pictures, Step
from showharness.data.store import episode_id
from showharness.errors import ShowHarnessError
from showharness.text import clean_task
from showharness.types import ArmState, Move, Observation, Setup, Source
from showharness.units import STEP_M, STEP_RAD, Unit, is_legal

ACTIONS = "actions.jsonl"
YAW_STEP_RAD = 0.15
Name = Annotated[str, BeforeValidator(lambda name: str(name or "").strip().lower())]


class ArmRow(BaseModel):
    token: Name
    kind: Name = ""
    gripper_closed: bool | None = None
    ee_pose: Annotated[tuple[FiniteFloat, ...], Field(min_length=7, max_length=7)] | None = None
    gripper_width: float | None = None

    def state(self, closed: bool, w_first: bool) -> ArmState:
        """What was not recorded is NaN. `closed` is what the units so far would give."""
        pose = self.ee_pose or (math.nan,) * 7
        return ArmState(
            pose=(*pose[:3], *pose[4:], pose[3]) if w_first else pose,
            joints=(),
            gripper_width=math.nan if self.gripper_width is None else self.gripper_width,
            gripper_closed=closed if self.gripper_closed is None else self.gripper_closed,
        )


class Scene(BaseModel):
    z_table_m: FiniteFloat | None = None


class Metadata(BaseModel):
    task: str | None = None
    task_text: str | None = None
    robot: Name = ""
    step_m: float | None = Field(default=None, gt=0, le=0.2)
    yaw_step_rad: float | None = Field(default=None, gt=0, le=math.pi)
    success: bool | None = None
    num_steps: int | None = None
    sim_scene: Scene = Scene()


@dataclass(frozen=True)
class Row:
    """The state before a step, in the original's own terms."""

    arms: tuple[ArmRow, ...]
    pictures: dict[str, Path]
    time: float

    @classmethod
    def parse(cls, row: dict[str, Any], folder: Path) -> Self:
        sides = ("left", "right") if "left" in row else ()
        wrists = [f"wrist_{side}" for side in sides] or ["wrist"]
        cameras = {"scene": "agentview"} | {wrist: wrist for wrist in wrists}
        return cls(
            tuple(map(ArmRow.model_validate, [row[side] for side in sides] or [row])),
            {ours: inside(folder, row[theirs]) for ours, theirs in cameras.items()},
            float(row.get("time") or 0),
        )


def read_rows(folder: Path) -> list[Row]:
    return [Row.parse(row, folder) for row in read_lines(child(folder, ACTIONS))]


def find_rollout(folder: Path, robot: str | None) -> Found:
    """`robot` is for a rollout that does not name its own."""
    file = child(folder, "metadata.json")
    about = Metadata.model_validate(read_json(file) if file.exists() else {})
    outcome = Outcome(about.success is not False, "imported")
    if not file.exists():  # only a clean stop writes it
        outcome = Outcome(success=False, end_reason="crashed")
    about = about.model_copy(update={"robot": about.robot or robot or ""})
    return Found(folder, partial(_read, folder, about, outcome), about.robot)


def _read(folder: Path, about: Metadata, outcome: Outcome) -> Draft:
    if not about.robot:
        raise ShowHarnessError(
            "It names no robot, and robots differ in where MV_FWD goes. "
            f"Add --robot with one of: {', '.join(ROBOTS)}."
        )
    if 0 < len(rows := read_rows(folder)) < (about.num_steps or 0):
        raise ShowHarnessError(
            f"{ACTIONS} has {len(rows)} of its {about.num_steps} steps. Copy it again or, if you "
            "cut it, correct `num_steps` in metadata.json."
        )
    return draft(rows, about, ROBOTS.get(about.robot), outcome)


def draft(
    rows: Sequence[Row], about: Metadata, directions: Directions | None, outcome: Outcome
) -> Draft:
    """The task is empty if the rollout names none."""
    if not rows:
        raise ShowHarnessError("It has no steps. Remove it.")
    pictures = [{name: read_picture(path) for name, path in row.pictures.items()} for row in rows]
    digest = hashlib.sha256()
    for row, files in zip(rows, pictures, strict=True):
        digest.update(repr(row.arms).encode() + b"".join(files.values()))
    name = episode_id(rows[0].time, digest.hexdigest()[:12])
    try:
        steps = _steps(rows, pictures, about, directions or _no_directions(about.robot))
    except ShowHarnessError as error:
        raise Unusable(error, name) from error
    setup = Setup(len(rows[0].arms), tuple(rows[0].pictures))
    header = Header(setup=setup, task_name="", seed=None, outcome=outcome)
    return Draft(name, header, steps, about.sim_scene.z_table_m)


def _no_directions(robot: str) -> NoReturn:
    raise ShowHarnessError(
        f"The directions of its robot, {robot!r}, are not known. If they are those of one of "
        f"{', '.join(ROBOTS)}, write that name in metadata.json."
    )


def _steps(
    rows: Sequence[Row], pictures: list[dict[str, bytes]], about: Metadata, directions: Directions
) -> list[Step]:
    kinds = {arm.kind for row in rows for arm in row.arms}
    generated = about.robot == "sim" or bool(kinds & {"grasp", "release"})
    source: Source = "expert" if generated else "human"
    sides = range(len(rows[0].arms))
    tracks = [_track([row.arms[i] for row in rows], directions, generated) for i in sides]
    turns = any(unit.turn for track in tracks for unit, _, _ in track)
    sizes = about.step_m or STEP_M, about.yaw_step_rad or (YAW_STEP_RAD if turns else STEP_RAD)
    task = clean_task(about.task or "") or clean_task(about.task_text or "")
    steps: list[Step] = []
    past: tuple[Move, ...] = ()
    for row, files, *arms in zip(rows, pictures, *tracks, strict=True):
        action, states, targets = zip(*arms, strict=True)
        if not is_legal(action, len(row.arms)):
            raise ShowHarnessError(f"{' '.join(action)} is not an action. Mend that row.")
        seen = Observation(task, "", Pictures(files), states, past)
        move = Move(action, *sizes, "ok")
        poses, closed = zip(*((t.pose, t.gripper_closed) for t in targets), strict=True)
        steps.append(Step(row.time, seen, action, source, move, poses, closed))
        past += (move,)
    return steps


def _track(
    rows: Sequence[ArmRow], directions: Directions, w_first: bool
) -> list[tuple[Unit, ArmState, ArmState]]:
    """One arm's units, each with the states before and after. The last move has no after."""
    states, grips, closed = [], [], False
    for row in rows:
        states.append(row.state(closed, w_first))
        closed = {"grasp": True, "release": False}.get(row.token, states[-1].gripper_closed)
        grips.append(closed)
    units = directions.convert([row.token.upper() for row in rows], states)
    reached = [*states[1:], states[-1]]
    after = [replace(s, gripper_closed=grip) for s, grip in zip(reached, grips, strict=True)]
    return list(zip(units, states, after, strict=True))
