"""One episode on one rig: observe, execute and record a step at a time."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from showharness.data.schema import EndReason, Header, Outcome, Step
from showharness.data.writer import EpisodeWriter, prepare_dataset
from showharness.deploy.recorders import Recorder
from showharness.errors import ShowHarnessError, unknown
from showharness.exits import uninterrupted
from showharness.interpreters.arms import Motion, Refusal
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Move, Observation, Result
from showharness.units import Action, Unit, is_legal

MAX_STEPS = 10_000


class Session:
    """Resets the rig to the layout of `seed`, and saves the episode in the dataset `out`."""

    def __init__(
        self,
        rig: Rig,
        seed: int = 0,
        step_size: StepSize | None = None,
        out: Path | None = None,
        recorders: Sequence[Recorder] = (),
    ) -> None:
        self.rig, self.seed, self.step_size = rig, seed, step_size or StepSize()
        self.task = rig.reset(seed)
        self.past: tuple[Move, ...] = ()
        self.outcome: Outcome | None = None
        self._seen: tuple[float, Observation] | None = None
        self._recorders = list(recorders)
        if out is not None:
            prepare_dataset(out, rig.setup)
            header = Header(setup=rig.setup, task_name=rig.task_name, seed=seed)
            self._recorders.insert(0, EpisodeWriter(out, header))

    def observe(self) -> Observation:
        """Look now. The next step is recorded with this observation."""
        images = {name: camera.read() for name, camera in self.rig.cameras.items()}
        states = tuple(interpreter.arm.state() for interpreter in self.rig.interpreters)
        self._seen = time.time(), Observation(self.task, "", images, states, self.past)
        return self._seen[1]

    def step(self, decision: Decision) -> Move:
        """Execute a decision if every arm can, and record it whatever comes of it."""
        self._require_valid(decision)
        timestamp, observation = self._seen or (time.time(), self.observe())
        self._seen = None
        interpreters, action = self.rig.interpreters, decision.action
        plans = [i.plan(unit, self.step_size) for i, unit in zip(interpreters, action, strict=True)]
        motions = [plan for plan in plans if isinstance(plan, Motion)]
        targets = [motion.target for motion in motions]
        move = self._move(action, "interrupted", "the program was stopped during the move")
        try:
            if len(motions) < len(plans):
                move, targets = self._refused(action, plans), [i.setpoint for i in interpreters]
            else:
                move = self._execute(action, motions)
        finally:
            with uninterrupted():
                if move.result == "interrupted":
                    self.hold()
                self.past += (move,)
                poses, closed = zip(*((t.pose, t.closed) for t in targets), strict=True)
                label = decision.label or action
                step = Step(timestamp, observation, label, decision.source, move, poses, closed)
                for recorder in self._recorders:
                    recorder.add(step)
        return move

    def hold(self) -> None:
        for interpreter in self.rig.interpreters:
            interpreter.hold()

    def finish(self, end_reason: EndReason, success: bool | None = None) -> Outcome:
        """End and save the episode. Unless `success` is given, the rig judges it, at `DONE`."""
        if end_reason not in get_args(EndReason):
            raise unknown("end reason", end_reason, get_args(EndReason))
        if self.outcome is None:
            if success is None:
                success = end_reason == "done" and self.rig.succeeded()
            self.outcome = Outcome(bool(success), end_reason)
        with uninterrupted():
            while self._recorders:  # if one fails, another call tries again, with the first outcome
                self._recorders[0].finish(self.outcome)
                del self._recorders[0]
        return self.outcome

    def discard(self) -> None:
        """End the episode and keep nothing of it."""
        if self.outcome is None:
            self.outcome = Outcome(success=False, end_reason="abandoned")
            while self._recorders:
                self._recorders.pop().discard()

    def _require_valid(self, decision: Decision) -> None:
        if self.outcome is not None:
            raise ShowHarnessError("The episode has ended. Start a new session.")
        if len(self.past) >= MAX_STEPS:
            raise ShowHarnessError(f"An episode holds at most {MAX_STEPS:,} steps. Start another.")
        for action in (decision.action, decision.label or decision.action):
            if not is_legal(action, self.rig.setup.arms):
                raise ShowHarnessError(
                    f"{action!r} is not an action for {self.rig.setup.arms} arm(s). "
                    "Give one Unit an arm, and DONE for all or for none."
                )

    def _execute(self, action: Action, motions: Sequence[Motion]) -> Move:
        if action[0] is Unit.DONE:
            return self._move(action, "ok")
        for interpreter, motion in zip(self.rig.interpreters, motions, strict=True):
            interpreter.start(motion)
        arrived = [interpreter.finish(self.step_size) for interpreter in self.rig.interpreters]
        if all(arrived):
            return self._move(action, "ok")
        return self._move(action, "blocked", "the arm met something and stopped short")

    def _refused(self, action: Action, plans: Sequence[Motion | Refusal]) -> Move:
        pairs = zip(action, plans, strict=True)
        reasons = [f"{unit}: {plan.reason}" for unit, plan in pairs if isinstance(plan, Refusal)]
        return self._move((Unit.STILL,) * len(action), "refused", "; ".join(reasons))

    def _move(self, executed: Action, result: Result, reason: str = "") -> Move:
        return Move(tuple(executed), self.step_size.metres, self.step_size.radians, result, reason)
