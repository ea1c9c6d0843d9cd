"""The one episode loop."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Literal

from showharness.asking import Operator, confirm
from showharness.data.schema import Outcome
from showharness.deploy.attendance import DECLINED, attending
from showharness.deploy.decisions import decide
from showharness.deploy.policies.harnessed import Harnessed
from showharness.deploy.policies.timed import Timed
from showharness.deploy.session import MAX_STEPS, Session
from showharness.errors import Fault, require_range
from showharness.progress import say
from showharness.types import Decision, Policy
from showharness.units import STEP_M, Unit

PATIENCE: dict[Literal["refused", "blocked"], int] = {"refused": 5, "blocked": 3}
"""This many such steps running stop a policy."""


def rollout(
    sessions: Sequence[Session],
    policy: Policy,
    max_steps: int | None = None,
    judge: Callable[[], bool] | None = None,
    confirming: Operator | None = None,
) -> list[Outcome]:
    """Run sessions to their ends, with one batched decision a step.

    Whatever stops the loop, the arms hold still and the episodes are saved. A real rig has the
    stop key, and a deadline on each decision. `judge` is asked at `DONE`, in place of the rig,
    which cannot tell if it is real. The person `confirming` is asked before each unit.
    """
    require_step_limit(max_steps)
    real = [session for session in sessions if session.rig.physical]
    rigs = [session.rig for session in real]
    if real and not isinstance(policy, Harnessed):  # which has a deadline of its own
        policy = Timed(policy, rigs, min(session.safeguards.timeout for session in real))
    with attending(*rigs) if real else nullcontext():
        try:
            if any(None in rig.forces() for rig in rigs):
                say("An arm reports no force, so max_force cannot stop it. See docs/safety.md.")
            while running := [session for session in sessions if session.outcome is None]:
                for session in running:
                    session.safeguards.require_cameras()
                decisions = decide(policy, [session.observe() for session in running])
                for session, decision in zip(running, decisions, strict=True):
                    if confirming and not decision.halt:
                        _confirm(confirming, session, decision)
                    _advance(session, decision, max_steps, judge)
        except BaseException:
            for session in sessions:
                session.rig.hold()
            for session in sessions:
                session.finish("interrupted")
            raise
    return [session.outcome for session in sessions if session.outcome]


def _confirm(operator: Operator, session: Session, decision: Decision) -> None:
    if not confirm(operator, f"{' '.join(decision.action)}?"):
        raise Fault(DECLINED)
    session.safeguards.looked()


def _advance(
    session: Session, decision: Decision, max_steps: int | None, judge: Callable[[], bool] | None
) -> None:
    if decision.halt:
        session.finish("halted")
    elif session.step(decision).executed[0] is Unit.DONE:
        session.finish("done", judge() if judge else None)
    elif why := session.rig.ending() or stuck(session):
        session.finish(why)
    elif max(session.steps, len(session.past)) >= step_budget(session, max_steps):
        session.finish("max_steps")


def stuck(session: Session) -> Literal["refused", "blocked"] | None:
    for result, count in PATIENCE.items():
        if [move.result for move in session.past[-count:]] == [result] * count:
            return result
    return None


def require_step_limit(max_steps: int | None) -> None:
    if max_steps is not None:
        require_range("--max-steps", max_steps, 1, MAX_STEPS)


def step_budget(session: Session, asked: int | None = None) -> int:
    """A simulated task's grows for fine steps, and can be overridden. A real rig's is a limit."""
    own = session.rig.max_steps
    if session.rig.physical:
        return min(own, asked or own)
    return asked or min(MAX_STEPS, math.ceil(own * max(1, STEP_M / session.step_size.metres)))
