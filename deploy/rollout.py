"""The one episode loop."""

import math
from collections.abc import Sequence

from showharness.data.schema import Outcome
from showharness.deploy.session import MAX_STEPS, Session
from showharness.errors import require_range
from showharness.types import Policy
from showharness.units import STEP_M, Unit

PATIENCE = 5
"""This many refused steps running end an episode."""


def rollout(
    sessions: Sequence[Session], policy: Policy, max_steps: int | None = None
) -> list[Outcome]:
    """Run sessions to their ends, with one batched decision a step.

    Whatever stops the loop, the arms hold still and the episodes are saved.
    """
    require_step_limit(max_steps)
    try:
        while running := [session for session in sessions if session.outcome is None]:
            decisions = policy.decide([session.observe() for session in running])
            for session, decision in zip(running, decisions, strict=True):
                if session.step(decision).executed[0] is Unit.DONE:
                    session.finish("done")
                elif is_stuck(session):
                    session.finish("refused")
                elif session.steps >= (max_steps or step_budget(session)):
                    session.finish("max_steps")
    except BaseException:
        for session in sessions:
            session.rig.hold()
        for session in sessions:
            session.finish("interrupted")
        raise
    return [session.outcome for session in sessions if session.outcome]


def is_stuck(session: Session) -> bool:
    return [move.result for move in session.past[-PATIENCE:]] == ["refused"] * PATIENCE


def require_step_limit(max_steps: int | None) -> None:
    if max_steps is not None:
        require_range("--max-steps", max_steps, 1, MAX_STEPS)


def step_budget(session: Session) -> int:
    """The task's budget, with more for steps finer than the default."""
    return math.ceil(session.rig.max_steps * max(1, STEP_M / session.step_size.metres))
