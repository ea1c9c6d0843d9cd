"""Converts a rollout folder of the original Show-Harness, with one arm or two, to an episode.

`data/exchange/__init__.py` defines the terms rollout, token, unit and "the original".
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from showharness.data.exchange.directions import ROBOT_DIRECTIONS, TokenDirections
from showharness.data.exchange.original_format import (
    ACTIONS_FILE,
    METADATA_FILE,
    ArmRow,
    RolloutMetadata,
    RolloutRow,
    read_rows,
)
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout, TokenConversionError
from showharness.data.exchange.source_files import find_entry, load_json, open_pictures
from showharness.data.pictures import EncodedPictures, PictureFiles
from showharness.data.schema import EpisodeHeader, EpisodeOutcome, Step
from showharness.data.store import make_episode_id
from showharness.errors import ShowHarnessError
from showharness.text import clean_task
from showharness.types import ArmState, DecisionSource, Move, Observation, Setup
from showharness.units import DEFAULT_STEP_M, DEFAULT_STEP_RAD, Unit, is_legal

ORIGINAL_TURN_RAD = 0.15
"""The angle of one rotation step in the original. It is used if a rollout records no angle."""


class ArmTransition(NamedTuple):
    """One arm's unit in one step, with the arm's states before and after it."""

    unit: Unit
    before: ArmState
    after: ArmState


def open_rollout(folder: Path, default_robot: str | None) -> SourceRollout:
    """Read a rollout's metadata. `default_robot` is used if the metadata names no robot."""
    file = find_entry(folder, METADATA_FILE)
    if file.exists():
        metadata = RolloutMetadata.model_validate(load_json(file))
        outcome = EpisodeOutcome(success=metadata.success is not False, end_reason="imported")
    else:  # the original writes this file only when it stops cleanly
        metadata = RolloutMetadata()
        outcome = EpisodeOutcome(success=False, end_reason="crashed")
    metadata = metadata.model_copy(update={"robot": metadata.robot or default_robot or ""})
    return SourceRollout(folder, partial(_read_rollout, folder, metadata, outcome), metadata.robot)


def convert_rollout(
    rows: Sequence[RolloutRow],
    metadata: RolloutMetadata,
    directions: TokenDirections | None,
    outcome: EpisodeOutcome,
) -> EpisodeDraft:
    """Convert a rollout's rows to an episode. Its task is empty if the metadata names none.

    Raises:
        TokenConversionError: If `directions` is None, or the tokens cannot be converted to units.
    """
    if not rows:
        raise ShowHarnessError("It has no steps. Remove it.")
    pictures = [open_pictures(row.pictures) for row in rows]
    digest = hashlib.sha256()
    for row, files in zip(rows, pictures, strict=True):
        digest.update(repr(row.arms).encode() + b"".join(files.values()))
    episode_id = make_episode_id(rows[0].time, digest.hexdigest()[:12])
    try:
        if directions is None:
            raise ShowHarnessError(
                f"The directions of its robot, {metadata.robot!r}, are not known. If they are "
                f"those of one of {', '.join(ROBOT_DIRECTIONS)}, write that name in metadata.json."
            )
        steps = _convert_steps(rows, pictures, metadata, directions)
    except ShowHarnessError as error:
        raise TokenConversionError(error, episode_id) from error
    setup = Setup(len(rows[0].arms), tuple(rows[0].pictures))
    header = EpisodeHeader(setup=setup, task_name="", seed=None, outcome=outcome)
    return EpisodeDraft(episode_id, header, steps, metadata.sim_scene.z_table_m)


def _read_rollout(folder: Path, metadata: RolloutMetadata, outcome: EpisodeOutcome) -> EpisodeDraft:
    if not metadata.robot:
        raise ShowHarnessError(
            "It names no robot, and robots differ in where MV_FWD goes. "
            f"Add --robot with one of: {', '.join(ROBOT_DIRECTIONS)}."
        )
    rows = read_rows(folder)
    if 0 < len(rows) < (metadata.num_steps or 0):
        raise ShowHarnessError(
            f"{ACTIONS_FILE} has {len(rows)} of its {metadata.num_steps} steps. Copy it again or, "
            "if you cut it, correct `num_steps` in metadata.json."
        )
    return convert_rollout(rows, metadata, ROBOT_DIRECTIONS.get(metadata.robot), outcome)


def _convert_steps(
    rows: Sequence[RolloutRow],
    pictures: list[PictureFiles],
    metadata: RolloutMetadata,
    directions: TokenDirections,
) -> list[Step]:
    kinds = {arm.kind for row in rows for arm in row.arms}
    is_scripted = metadata.robot == "sim" or "grasp" in kinds or "release" in kinds
    source: DecisionSource = "expert" if is_scripted else "human"
    transitions_by_arm = []
    for arm in range(len(rows[0].arms)):
        arm_rows = [row.arms[arm] for row in rows]
        # The original's scripts write quaternions as w, x, y, z. Its recorders write x, y, z, w.
        transitions_by_arm.append(_convert_arm(arm_rows, directions, scalar_first=is_scripted))

    has_turns = any(
        unit.rotation for transitions in transitions_by_arm for unit, _, _ in transitions
    )
    step_m = metadata.step_m or DEFAULT_STEP_M
    step_rad = metadata.yaw_step_rad or (ORIGINAL_TURN_RAD if has_turns else DEFAULT_STEP_RAD)
    task = clean_task(metadata.task or "") or clean_task(metadata.task_text or "")

    steps: list[Step] = []
    past: tuple[Move, ...] = ()
    for row, files, *arms in zip(rows, pictures, *transitions_by_arm, strict=True):
        action = tuple(arm.unit for arm in arms)
        if not is_legal(action, len(row.arms)):
            raise ShowHarnessError(f"{' '.join(action)} is not an action. Fix that row.")
        states = tuple(arm.before for arm in arms)
        move = Move(action, step_m, step_rad, "ok")
        step = Step(
            timestamp=row.time,
            observation=Observation(task, "", EncodedPictures(files), states, past),
            action=action,
            source=source,
            move=move,
            # The original records no setpoints, so the states that the arms reached are used.
            setpoint_poses=tuple(arm.after.pose for arm in arms),
            setpoint_closed=tuple(arm.after.gripper_closed for arm in arms),
        )
        steps.append(step)
        past += (move,)
    return steps


def _convert_arm(
    rows: Sequence[ArmRow], directions: TokenDirections, scalar_first: bool
) -> list[ArmTransition]:
    """Convert one arm's rows. The last step ends at its start pose, because no row follows."""
    states = []
    closed_after = []
    closed = False
    for row in rows:
        state = row.to_state(closed, scalar_first)
        if row.token == "grasp":
            closed = True
        elif row.token == "release":
            closed = False
        else:
            closed = state.gripper_closed
        states.append(state)
        closed_after.append(closed)
    units = directions.convert([row.token.upper() for row in rows], states)
    next_states = [*states[1:], states[-1]]
    steps = zip(units, states, next_states, closed_after, strict=True)
    return [
        ArmTransition(unit, before, replace(after, gripper_closed=is_closed))
        for unit, before, after, is_closed in steps
    ]
