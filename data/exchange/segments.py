"""Cuts an episode into continuous segments, in which each step leads to the next step's state.

A policy with continuous actions needs such segments for training. An episode is not continuous
where, for example, a step was excluded or the operator moved the arm without recording.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.data.episodes import Episode
from showharness.data.schema import Step

ARRIVAL_TOLERANCE_STEPS = 0.3
"""An arm has reached its setpoint if its distance from the setpoint is at most this fraction of one
step size."""
MAX_GAP_STEPS = 2
"""If an arm is further from its setpoint than this number of step sizes, the arm was moved without
recording."""
TRACKING_ERROR_M = 0.002
"""An error in position that is always allowed, even if the step size is very small."""
TRACKING_ERROR_RAD = 0.017
"""An error in orientation that is always allowed, even if the step size is very small."""


def continuous_segments(episode: Episode, steps: Sequence[Step]) -> list[dict[int, Step]]:
    """Return the continuous segments that have at least one step to learn from.

    A segment holds its steps by their numbers in the episode. If an arm stopped before it reached
    its setpoint, the step's setpoint becomes the pose that it reached.
    """
    segments: list[dict[int, Step]] = [{}]
    for number, (step, next_step) in enumerate(zip(steps, [*steps[1:], None], strict=True)):
        is_idle = _is_idle(step)
        is_exported = _is_demonstration(episode, step) and not is_idle
        if next_step and _leads_to(step, next_step) and (is_exported or is_idle):
            if is_exported:
                segments[-1][number] = _with_reached_pose(step, next_step)
            continue
        # The segment ends here. Without a next state, it is unknown where a blocked arm stopped.
        if is_exported and step.move.result != "blocked":
            segments[-1][number] = step
        segments.append({})
    return [segment for segment in segments if not all(map(episode.skip_reason, segment.values()))]


def _leads_to(step: Step, next_step: Step) -> bool:
    """True if nothing moved the arms or the grippers between this step and the next."""
    observation = next_step.observation
    history_continues = len(observation.past) > len(step.observation.past)
    grippers_closed = tuple(arm.gripper_closed for arm in observation.arm_states)
    return (
        history_continues
        and step.setpoint_closed == grippers_closed
        and _ended_near_setpoint(step, next_step, MAX_GAP_STEPS)
    )


def _with_reached_pose(step: Step, next_step: Step) -> Step:
    is_blocked = step.move.result == "blocked"
    if not is_blocked and _ended_near_setpoint(step, next_step, ARRIVAL_TOLERANCE_STEPS):
        return step
    return replace(step, setpoint_poses=tuple(arm.pose for arm in next_step.observation.arm_states))


def _ended_near_setpoint(step: Step, next_step: Step, tolerance_steps: float) -> bool:
    """True if every arm ended within `tolerance_steps` step sizes of its setpoint."""
    target = np.array(step.setpoint_poses)  # (arms, 7)
    reached = np.array([arm.pose for arm in next_step.observation.arm_states])
    if np.isnan([target, reached]).any():  # imported without poses, so there is nothing to compare
        return True
    distance = np.linalg.norm((target - reached)[:, :3], axis=1).max()
    turn = Rotation.from_quat(target[:, 3:]) * Rotation.from_quat(reached[:, 3:]).inv()
    angle = np.max(turn.magnitude())
    max_distance = max(tolerance_steps * step.move.step_m, TRACKING_ERROR_M)
    max_angle = max(tolerance_steps * step.move.step_rad, TRACKING_ERROR_RAD)
    return bool(distance <= max_distance and angle <= max_angle)


def _is_idle(step: Step) -> bool:
    """True if the step commanded no change, so that leaving it out keeps the segment continuous.

    That is a refused step, or an imported move whose end was not recorded.
    """
    arms = step.observation.arm_states
    same_poses = step.setpoint_poses == tuple(arm.pose for arm in arms)
    same_grippers = step.setpoint_closed == tuple(arm.gripper_closed for arm in arms)
    is_move = any(unit.translation or unit.rotation for unit in step.move.executed)
    return step.move.result == "refused" or (is_move and same_poses and same_grippers)


def _is_demonstration(episode: Episode, step: Step) -> bool:
    """True if the executed move is one to imitate.

    In a successful episode, that includes the random moves of `collect --noise` and the steps that
    a plugin chose. In a failed episode, it includes only the corrections whose label was executed.
    """
    if not episode.header.outcome.success:
        return not episode.skip_reason(step) and step.action == step.move.executed
    return not (step.excluded or step.source == "policy" or step.move.result == "interrupted")
