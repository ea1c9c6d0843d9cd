"""The episode loop: observe, decide and step until every session has ended."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Literal

from showharness.data.schema import EpisodeOutcome
from showharness.deploy.decisions import get_decisions
from showharness.deploy.policies.deadline import DeadlinePolicy
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.session import MAX_STEPS, Session
from showharness.deploy.supervision import stop_key_listener
from showharness.errors import Fault, require_range
from showharness.operator_input import DECLINED_MESSAGE, Operator, confirm
from showharness.progress import print_status
from showharness.types import Decision, Policy
from showharness.units import DEFAULT_STEP_M, Unit

MAX_FAILURES_IN_A_ROW: dict[Literal["refused", "blocked"], int] = {"refused": 5, "blocked": 3}
"""For each result of a failed step, how many such steps in a row end the episode."""


def rollout(
    sessions: Sequence[Session],
    policy: Policy,
    max_steps: int | None = None,
    judge: Callable[[], bool] | None = None,
    operator: Operator | None = None,
) -> list[EpisodeOutcome]:
    """Run sessions until they end, and return the outcome of each.

    At each step the policy decides for all running sessions in one batch. If an exception stops
    the loop, the arms hold still and the episodes are saved. On a real rig the stop key works, and
    each decision has a deadline.

    Args:
        max_steps: The most steps in an episode. By default it is the rig's limit for the task.
        judge: Called at `DONE` to say whether the episode succeeded. A real rig cannot detect
            success by itself.
        operator: A person who must approve each action before it is executed.
    """
    require_step_limit(max_steps)
    real_sessions = [session for session in sessions if session.rig.physical]
    real_rigs = [session.rig for session in real_sessions]
    # A `HarnessedPolicy` has its own deadline.
    if real_rigs and not isinstance(policy, HarnessedPolicy):
        timeout = min(session.safeguards.timeout for session in real_sessions)
        policy = DeadlinePolicy(policy, real_rigs, timeout)
    with stop_key_listener(*real_rigs) if real_rigs else nullcontext():
        try:
            if any(None in rig.forces() for rig in real_rigs):
                print_status(
                    "An arm reports no force, so max_force cannot stop it when it hits something."
                )
            while running := [session for session in sessions if session.outcome is None]:
                for session in running:
                    session.safeguards.require_cameras()
                decisions = get_decisions(policy, [session.observe() for session in running])
                for session, decision in zip(running, decisions, strict=True):
                    if operator and not decision.halt:
                        _confirm_step(operator, session, decision)
                    _advance(session, decision, max_steps, judge)
        except BaseException:
            # Hold every arm before saving any episode, because saving can be slow or can fail.
            for session in sessions:
                session.rig.hold()
            for session in sessions:
                session.finish("interrupted")
            raise
    return [session.outcome for session in sessions if session.outcome]


def _confirm_step(operator: Operator, session: Session, decision: Decision) -> None:
    if not confirm(operator, f"{' '.join(decision.action)}?"):
        raise Fault(DECLINED_MESSAGE)
    # The person has just seen the scene, so the time that they took does not make the step late.
    session.safeguards.restart_deadline()


def _advance(
    session: Session, decision: Decision, max_steps: int | None, judge: Callable[[], bool] | None
) -> None:
    """Execute one decision, and finish the session if its episode has ended."""
    if decision.halt:
        session.finish("halted")
        return
    move = session.step(decision)
    if move.executed[0] is Unit.DONE:
        session.finish("done", judge() if judge else None)
        return
    end_reason = session.rig.ending() or stuck_reason(session)
    if end_reason:
        session.finish(end_reason)
    elif max(session.steps, len(session.past)) >= step_budget(session, max_steps):
        # In an episode that was restored from a snapshot, `len(past)` is greater than `steps`.
        session.finish("max_steps")


def stuck_reason(session: Session) -> Literal["refused", "blocked"] | None:
    """Return "refused" or "blocked" if too many steps in a row had that result, or else None."""
    for result, count in MAX_FAILURES_IN_A_ROW.items():
        recent_results = [move.result for move in session.past[-count:]]
        if recent_results == [result] * count:
            return result
    return None


def require_step_limit(max_steps: int | None) -> None:
    """Refuse a `--max-steps` that is out of range."""
    if max_steps is not None:
        require_range("--max-steps", max_steps, 1, MAX_STEPS)


def step_budget(session: Session, max_steps: int | None = None) -> int:
    """Return the most steps that the session's episode may take.

    A real rig's budget is a safety limit, so `max_steps` can only lower it. In simulation
    `max_steps` replaces the task's budget. Without `max_steps`, the budget of a simulated task
    grows when the step size is smaller than the default.
    """
    rig_budget = session.rig.max_steps
    if session.rig.physical:
        return min(rig_budget, max_steps or rig_budget)
    if max_steps:
        return max_steps
    growth = max(1, DEFAULT_STEP_M / session.step_size.metres)
    return min(MAX_STEPS, math.ceil(rig_budget * growth))
