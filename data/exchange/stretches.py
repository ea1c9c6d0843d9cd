"""Cuts an episode into stretches in which each step leads to the state of the next."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.data.episodes import Episode
from showharness.data.schema import Step

SHORTFALL, TRACKING = 0.3, (0.002, 0.017)
"""An arm has arrived within this share of a step, or within these metres and radians."""
JUMP = 2
"""An arm that is more steps than this from its setpoint was moved off the record."""


def stretches(episode: Episode) -> list[list[Step]]:
    """Those that hold a step to learn from. A step that stopped short gets the pose it reached."""
    found: list[list[Step]] = [[]]
    steps = episode.steps()
    for step, later in zip(steps, [*steps[1:], None], strict=True):
        wanted = _is_wanted(episode, step) and not _is_idle(step)
        if later and _leads_to(step, later) and (wanted or _is_idle(step)):
            found[-1] += [_as_it_ended(step, later)] if wanted else []
            continue
        if wanted and step.move.result != "blocked":  # no state says where a blocked arm stopped
            found[-1].append(step)
        found.append([])
    return [steps for steps in found if not all(map(episode.why_skipped, steps))]


def _leads_to(step: Step, later: Step) -> bool:
    seen = later.observation
    return (
        len(seen.past) > len(step.observation.past)
        and step.setpoint_closed == tuple(arm.gripper_closed for arm in seen.arm_states)
        and _is_within(JUMP, step, later)
    )


def _as_it_ended(step: Step, later: Step) -> Step:
    if step.move.result != "blocked" and _is_within(SHORTFALL, step, later):
        return step
    return replace(step, setpoint_poses=tuple(arm.pose for arm in later.observation.arm_states))


def _is_within(share: float, step: Step, later: Step) -> bool:
    """Whether each arm ended within this share of a step from its setpoint."""
    target = np.array(step.setpoint_poses)
    reached = np.array([arm.pose for arm in later.observation.arm_states])
    if np.isnan([target, reached]).any():
        return True
    turn = Rotation.from_quat(target[:, 3:]) * Rotation.from_quat(reached[:, 3:]).inv()
    gap = np.linalg.norm((target - reached)[:, :3], axis=1).max(), np.max(turn.magnitude())
    allowed = np.maximum(share * np.array([step.move.step_m, step.move.step_rad]), TRACKING)
    return bool((gap <= allowed).all())


def _is_idle(step: Step) -> bool:
    """A refused step, or an imported move whose end was not recorded. Neither leaves a hole."""
    arms = step.observation.arm_states
    before = tuple(arm.pose for arm in arms), tuple(arm.gripper_closed for arm in arms)
    moves = any(unit.shift or unit.turn for unit in step.move.executed)
    unrecorded = moves and (step.setpoint_poses, step.setpoint_closed) == before
    return step.move.result == "refused" or unrecorded


def _is_wanted(episode: Episode, step: Step) -> bool:
    """Noise and a plugin's steps are part of a success. Of a failure, only corrections are kept."""
    if not episode.header.outcome.success:
        return not episode.why_skipped(step) and step.action == step.move.executed
    return not (step.excluded or step.source == "policy" or step.move.result == "interrupted")
