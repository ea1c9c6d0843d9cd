"""One episode on one rig: observe, execute and record a step at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from showharness.data.journal import EpisodeWriter
from showharness.data.schema import EndReason, Header, Outcome, Step
from showharness.deploy.decisions import overridden
from showharness.deploy.recorders import Recorder
from showharness.deploy.safeguards import Safeguards
from showharness.errors import ShowHarnessError, unknown
from showharness.exits import uninterrupted
from showharness.interpreters.arms import Motion, Refusal, Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Move, Observation
from showharness.units import Action, Unit, is_legal

MAX_STEPS = 10_000


@dataclass(frozen=True)
class _Before:
    """How things stood before a step."""

    setpoints: tuple[Setpoint, ...]
    holding: tuple[bool, ...]


class Session:
    """Resets the rig to the layout of `seed`, and saves the episode in the dataset `out`."""

    def __init__(
        self,
        rig: Rig,
        seed: int = 0,
        step_size: StepSize | None = None,
        out: str | Path | None = None,
        recorders: Sequence[Recorder] = (),
    ) -> None:
        self.rig, self.seed, self.step_size = rig, seed, step_size or StepSize()
        self._has_step_size = step_size is not None
        self.instruction = rig.reset(seed)
        self.task, self.subtask = self.instruction, ""
        self.past: tuple[Move, ...] = ()
        self.outcome: Outcome | None = None
        self._seen: tuple[float, Observation] | None = None
        self._trail: list[_Before] = []
        self.safeguards = Safeguards(rig)
        header = Header(setup=rig.setup, task_name=rig.task_name, seed=seed, shift=rig.shift)
        self._writers = [] if out is None else [EpisodeWriter(Path(out), header)]
        self._recorders: list[Recorder] = [*self._writers, *recorders]

    @property
    def steps(self) -> int:
        return len(self._trail)

    def default_to(self, step_size: StepSize) -> None:
        """Take a policy's step size, unless the session was given one."""
        if not self._has_step_size:
            self.step_size = step_size

    def observe(self) -> Observation:
        """Look now. The next step is recorded with this observation, whatever is drawn on it."""
        _, seen = self._seen = self._look()
        self.safeguards.looked()
        return replace(seen, images={name: p.copy() for name, p in seen.images.items()})

    def step(self, decision: Decision) -> Move:
        """Execute a decision if every arm can, and record it whatever comes of it."""
        if self.steps >= MAX_STEPS:
            raise ShowHarnessError(f"An episode holds at most {MAX_STEPS:,} steps. Start another.")
        before, (plan, move) = _Before(self.rig.setpoints, self._holding()), self._plan(decision)
        timestamp, observation = self._seen or self._look()
        observation = replace(observation, subtask=self.subtask)
        targets = [motion.target for motion in plan] or before.setpoints
        try:
            move = self._execute(plan, move)
            move = replace(move, reason=move.reason or overridden(decision))
        finally:
            with uninterrupted():
                self.past += (move,)
                self._trail.append(before)
                poses, closed = zip(*((t.pose, t.closed) for t in targets), strict=True)
                label = decision.label or decision.action
                step = Step(timestamp, observation, label, decision.source, move, poses, closed)
                step = replace(step, probabilities=decision.probabilities)
                for recorder in self._recorders:
                    recorder.add(step)
        return move

    def drive(self, decision: Decision) -> Move:
        """Execute a decision off the record. The history restarts, as it no longer leads here."""
        motions, move = self._plan(decision)
        if motions:
            self.past = ()
        return self._execute(motions, move)

    def stop(self) -> None:
        """Cut a move short, and refuse more. This alone may be called from any thread."""
        self.rig.stop()

    def undo(self) -> bool:
        """Take the last step out, and return whether the arms are back as they were before it.

        If they are not, the history restarts. They never move back across such a gap.
        """
        self._require_running()
        self.rig.require_ready()
        if not self._trail:
            raise ShowHarnessError("There is no step to undo.")
        for writer in self._writers:
            writer.undo()
        before, past = self._trail.pop(), self.past
        self.past, self._seen = (), None
        if not past or not self.rig.step_to(before.setpoints, self.step_size):
            return False
        if back := self._holding() == before.holding:
            self.past = past[:-1]
        return back

    def finish(self, end_reason: EndReason, success: bool | None = None) -> Outcome:
        """End and save the episode. Unless `success` is given, the rig judges it, at `DONE`."""
        if end_reason not in get_args(EndReason):
            raise unknown("end reason", end_reason, get_args(EndReason))
        if self.outcome is None:
            if success is None:
                success = end_reason == "done" and self.rig.succeeded() is True
            self.outcome = Outcome(bool(success), end_reason)
        with uninterrupted():
            while self._recorders:  # if one fails, another call tries again, with the first outcome
                self._recorders[0].finish(self.outcome)
                del self._recorders[0]
        return self.outcome

    def discard(self) -> None:
        """End the episode, and put it in the dataset's bin."""
        if self.outcome is None:
            self.outcome = Outcome(success=False, end_reason="abandoned")
            while self._recorders:
                self._recorders.pop().discard()

    def resume(self) -> None:
        """Go on with an episode that was discarded."""
        for writer in self._writers:
            writer.resume()
        self.outcome, self._seen, self._recorders = None, None, [*self._writers]

    def _look(self) -> tuple[float, Observation]:
        images = {name: camera.read() for name, camera in self.rig.cameras.items()}
        states = tuple(interpreter.arm.state() for interpreter in self.rig.interpreters)
        return time.time(), Observation(self.task, self.subtask, images, states, self.past)

    def _plan(self, decision: Decision) -> tuple[list[Motion], Move]:
        """The motions to make, and what to record if they are cut short."""
        self._require_running()
        for action in (decision.action, decision.label or decision.action):
            self._require_legal(action)
        if decision.step_size:
            self.default_to(StepSize(*decision.step_size))
        action, size = tuple(decision.action), self.step_size.scaled(decision.scale)
        move = Move(action, size.metres, size.radians, "ok")
        if action[0] is Unit.DONE:
            return [], move
        self.rig.require_ready()
        self.safeguards.admit(decision)
        if isinstance(plan := self.rig.plan(action, size), Refusal):
            still = (Unit.STILL,) * len(action)
            return [], replace(move, executed=still, result="refused", reason=plan.reason)
        return plan, replace(move, result="interrupted", reason="the arm was stopped in mid-move")

    def _execute(self, motions: Sequence[Motion], move: Move) -> Move:
        self._seen = None
        if not motions:
            return move
        if self.rig.execute(motions, StepSize(move.step_m, move.step_rad)):
            return replace(move, result="ok", reason="")
        return replace(move, result="blocked", reason="the arm met something and stopped short")

    def _holding(self) -> tuple[bool, ...]:
        return tuple(interpreter.arm.state().holding for interpreter in self.rig.interpreters)

    def _require_running(self) -> None:
        if self.outcome is not None:
            raise ShowHarnessError("The episode has ended. Start a new session.")

    def _require_legal(self, action: Action) -> None:
        if not is_legal(action, self.rig.setup.arms):
            shown = ", ".join(f"Unit.{u}" if isinstance(u, Unit) else repr(u) for u in action)
            raise ShowHarnessError(
                f"({shown}) is not an action for {self.rig.setup.arms} arm(s). "
                "Give one Unit an arm, not its name as text, and DONE for all or for none."
            )
