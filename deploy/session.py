"""One episode on one rig: observe, execute and record one step at a time.

A unit is one discrete action of one arm, such as `MV_UP`. An action has one unit for each arm.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from showharness.data.journal import EpisodeWriter
from showharness.data.schema import EndReason, EpisodeHeader, EpisodeOutcome, PolicyOrigin, Step
from showharness.deploy.decisions import describe_override
from showharness.deploy.recorders import StepRecorder
from showharness.deploy.safeguards import Safeguards
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.interpreters.arms import PlannedMotion, Refusal, Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.signals import defer_signals
from showharness.types import Decision, Move, Observation
from showharness.units import Action, Unit, is_legal

MAX_STEPS = 10_000
"""The most steps in any episode."""


@dataclass(frozen=True)
class _UndoPoint:
    """The state of each arm before a step, to which `undo` returns."""

    setpoints: tuple[Setpoint, ...]
    holding: tuple[bool, ...]


class Session:
    """One episode on one rig. Creating a session resets the rig.

    Args:
        seed: Determines the layout of a simulated scene.
        step_size: By default, the step size of the loaded policy that drives the session, or 2 cm.
        out: The dataset to save the episode in. By default the episode is not saved.
        recorders: Objects that also receive each step, and the outcome.

    Attributes:
        instruction: The instruction that the rig gave at its reset.
        task: The instruction that observations carry. It starts as `instruction`.
        subtask: The subtask that is recorded with each step, or "" if there is none.
        past: The moves so far, oldest first. This is the history that a policy sees.
        outcome: How the episode ended, or None while it is running.
    """

    def __init__(
        self,
        rig: Rig,
        seed: int = 0,
        step_size: StepSize | None = None,
        out: str | Path | None = None,
        recorders: Sequence[StepRecorder] = (),
    ) -> None:
        self.rig = rig
        self.seed = seed
        self.step_size = step_size or StepSize()
        self._step_size_was_given = step_size is not None
        self.instruction = rig.reset(seed)
        self.task = self.instruction
        self.subtask = ""
        self.past: tuple[Move, ...] = ()
        self.outcome: EpisodeOutcome | None = None
        self.safeguards = Safeguards(rig)
        # The timestamp and observation of the last `observe`, until a step makes them out of date.
        self._last_capture: tuple[float, Observation] | None = None
        self._undo_points: list[_UndoPoint] = []
        header = EpisodeHeader(
            setup=rig.setup, task_name=rig.task_name, seed=seed, shift=rig.shift, rig=rig.kind
        )
        self._writers = [] if out is None else [EpisodeWriter(Path(out), header)]
        self._recorders: list[StepRecorder] = [*self._writers, *recorders]

    @property
    def steps(self) -> int:
        """The number of recorded steps."""
        return len(self._undo_points)

    def add_recorder(self, recorder: StepRecorder) -> None:
        """Give the later steps and the outcome to one more recorder, after all the others."""
        self._recorders.append(recorder)

    def record_policy(self, policy: PolicyOrigin) -> None:
        """Store, with the episode, which policy drives it."""
        for writer in self._writers:
            writer.set_policy(policy)

    def suggest_step_size(self, step_size: StepSize) -> None:
        """Use a policy's step size, unless the session was created with its own."""
        if not self._step_size_was_given:
            self.step_size = step_size

    def observe(self) -> Observation:
        """Read the cameras and the arms. The next step is recorded with this observation.

        The returned pictures are copies, so drawing on them does not change what is recorded.
        """
        self._last_capture = self._capture()
        self.safeguards.restart_deadline()
        _, observation = self._last_capture
        images = {name: picture.copy() for name, picture in observation.images.items()}
        return replace(observation, images=images)

    def step(self, decision: Decision) -> Move:
        """Execute a decision, record the step, and return what happened.

        If the limits refuse one arm's unit, no arm moves. The step is recorded even if it is
        refused, blocked or interrupted.
        """
        if self.steps >= MAX_STEPS:
            raise ShowHarnessError(f"An episode holds at most {MAX_STEPS:,} steps. Start another.")
        undo_point = _UndoPoint(self.rig.setpoints, self._holding())
        motions, move = self._plan(decision)
        timestamp, observation = self._last_capture or self._capture()
        observation = replace(observation, subtask=self.subtask)
        targets = [motion.target for motion in motions] or undo_point.setpoints
        try:
            move = self._execute(motions, move)
            move = replace(move, reason=move.reason or describe_override(decision))
        finally:
            with defer_signals():  # Ctrl-C must not leave the step half recorded.
                self.past += (move,)
                self._undo_points.append(undo_point)
                poses = tuple(target.pose for target in targets)
                closed = tuple(target.closed for target in targets)
                label = decision.label or decision.action
                step = Step(timestamp, observation, label, decision.source, move, poses, closed)
                step = replace(step, probabilities=decision.probabilities)
                for recorder in self._recorders:
                    recorder.add(step)
        return move

    def step_unrecorded(self, decision: Decision) -> Move:
        """Execute a decision without recording it.

        If an arm moves, `past` is cleared, because it no longer explains where the arms are.
        """
        motions, move = self._plan(decision)
        if motions:
            self.past = ()
        return self._execute(motions, move)

    def stop(self) -> None:
        """Interrupt the current move, and refuse later ones. Only this method is thread-safe."""
        self.rig.stop()

    def undo(self) -> bool:
        """Remove the last step from the episode, and try to move the arms back.

        Returns:
            Whether the arms are as they were before that step. If not, `past` is cleared. While
            `past` is empty, `undo` removes steps but does not move the arms.
        """
        self._require_running()
        self.rig.require_ready()
        if not self._undo_points:
            raise ShowHarnessError("There is no step to undo.")
        for writer in self._writers:
            writer.undo()
        undo_point = self._undo_points.pop()
        # Clear the history first, so that it stays cleared if the move back raises an exception.
        past, self.past = self.past, ()
        self._last_capture = None
        if not past or not self.rig.step_to(undo_point.setpoints, self.step_size):
            return False
        if self._holding() != undo_point.holding:
            return False
        self.past = past[:-1]
        return True

    def relabel(self, task: str) -> None:
        """Change the instruction, also in the steps that the dataset has recorded so far."""
        for writer in self._writers:
            writer.relabel(task)
        self.task = task
        self._last_capture = None

    @property
    def episode_id(self) -> str | None:
        """The episode's id in the dataset, or None if the episode is not saved."""
        return self._writers[0].id if self._writers else None

    def finish(self, end_reason: EndReason, success: bool | None = None) -> EpisodeOutcome:
        """End the episode, save it, and return its outcome.

        If saving fails, call this again: it retries, and keeps the outcome of the first call.

        Args:
            success: By default it is true if `end_reason` is "done" and the rig reports success.
                If it is given, the simulator's own verdict is stored too.
        """
        if end_reason not in get_args(EndReason):
            raise unknown_name_error("end reason", end_reason, get_args(EndReason))
        if self.outcome is None:
            if success is None:
                success = end_reason == "done" and self.rig.succeeded() is True
            else:
                for writer in self._writers:
                    writer.simulator_success = self.rig.succeeded()
            self.outcome = EpisodeOutcome(bool(success), end_reason)
        with defer_signals():
            while self._recorders:  # A recorder that fails stays in the list for the next call.
                self._recorders[0].finish(self.outcome)
                del self._recorders[0]
        return self.outcome

    def discard(self) -> None:
        """End the episode, and move it to where the dataset keeps its deleted episodes."""
        if self.outcome is None:
            self.outcome = EpisodeOutcome(success=False, end_reason="abandoned")
            while self._recorders:
                self._recorders.pop().discard()

    def resume(self) -> None:
        """Continue an episode that has ended, without its `DONE` step if it has one.

        Only the dataset records the later steps.
        """
        for writer in self._writers:
            writer.resume()
        if self.past and self.past[-1].executed[0] is Unit.DONE:
            for writer in self._writers:
                writer.undo()
            self._undo_points.pop()
            self.past = self.past[:-1]
        self.outcome = None
        self._last_capture = None
        self._recorders = [*self._writers]

    def _capture(self) -> tuple[float, Observation]:
        """Return the time in seconds since the epoch, and a new observation."""
        images = {name: camera.read() for name, camera in self.rig.cameras.items()}
        states = tuple(interpreter.arm.state() for interpreter in self.rig.interpreters)
        return time.time(), Observation(self.task, self.subtask, images, states, self.past)

    def _plan(self, decision: Decision) -> tuple[list[PlannedMotion], Move]:
        """Check a decision, and turn it into one motion for each arm.

        Returns:
            The motions, and the move to record if executing them raises an exception. For `DONE`
            and for a refused action there are no motions, and the move is final.
        """
        self._require_running()
        self._require_legal(decision.action)
        if decision.label:
            self._require_legal(decision.label)
        if decision.step_size:
            self.suggest_step_size(StepSize(*decision.step_size))
        action = tuple(decision.action)
        size = self.step_size.scaled(decision.scale)
        move = Move(action, size.metres, size.radians, "ok")
        if action[0] is Unit.DONE:
            return [], move
        self.rig.require_ready()
        self.safeguards.check_decision(decision)
        plan = self.rig.plan(action, size)
        if isinstance(plan, Refusal):
            still = (Unit.STILL,) * len(action)
            return [], replace(move, executed=still, result="refused", reason=plan.reason)
        return plan, replace(move, result="interrupted", reason="the arm was stopped in mid-move")

    def _execute(self, motions: Sequence[PlannedMotion], move: Move) -> Move:
        """Make the motions, and return `move` with its final result."""
        self._last_capture = None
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
        if is_legal(action, self.rig.setup.arms):
            return
        units = [f"Unit.{unit}" if isinstance(unit, Unit) else repr(unit) for unit in action]
        raise ShowHarnessError(
            f"({', '.join(units)}) is not an action for {self.rig.setup.arms} arm(s). Give one "
            "Unit for each arm, not its name as text. Either all arms choose DONE, or none does."
        )
