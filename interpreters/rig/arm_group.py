"""Arms that move together and stop together."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from showharness.errors import Fault
from showharness.interpreters.arms import PlannedMotion, Refusal, Setpoint
from showharness.interpreters.arms.clock import POLL_S
from showharness.interpreters.arms.contact import ContactError
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.signals import defer_signals
from showharness.units import Action

STOPPED_MESSAGE = "Stopped by the stop key. The arm is held."


class ArmGroup:
    """Plans and executes the moves of one or two arms.

    Every move of every arm goes through this class. After a fault or a stop, no arm moves until
    `recover` is called. To *hold* an arm means to stop it where it is, with its motors on.
    """

    def __init__(self, interpreters: Sequence[Interpreter]) -> None:
        self.interpreters = tuple(interpreters)
        """One interpreter for each arm. The left arm's is first."""
        self._stop = threading.Event()
        self._fault: str | None = None

    @property
    def setpoints(self) -> tuple[Setpoint, ...]:
        """The pose and gripper state that each arm was last commanded to have."""
        return tuple(interpreter.setpoint for interpreter in self.interpreters)

    @property
    def fault(self) -> str | None:
        """The reason why the arms may not move, or None if they may."""
        return self._fault or (STOPPED_MESSAGE if self._stop.is_set() else None)

    def plan(self, action: Action, step: StepSize) -> list[PlannedMotion] | Refusal:
        """Return a motion for each arm, or a refusal if any arm may not move. Nothing moves."""
        plans = [
            interpreter.plan(unit, step)
            for interpreter, unit in zip(self.interpreters, action, strict=True)
        ]
        reasons = [
            f"{unit}: {plan.reason}"
            for unit, plan in zip(action, plans, strict=True)
            if isinstance(plan, Refusal)
        ]
        if reasons:
            return Refusal("; ".join(reasons))
        motions = [plan for plan in plans if isinstance(plan, PlannedMotion)]
        return self.check_together(motions) or motions

    def check_together(self, motions: Sequence[PlannedMotion]) -> Refusal | None:
        """Check the limits that concern the whole rig, such as the distance between two arms."""
        return None

    def execute(self, motions: Sequence[PlannedMotion], step: StepSize) -> bool:
        """Move all arms together, and return whether all of them arrived without contact."""
        with self._hold_on_error():
            self.require_ready()
            for interpreter, motion in zip(self.interpreters, motions, strict=True):
                interpreter.start(motion)
            no_contact = self._wait_for_arms()
            arrived = [interpreter.finish(step) for interpreter in self.interpreters]
            if not no_contact:
                self.hold()
            return no_contact and all(arrived)

    def step_to(self, setpoints: Sequence[Setpoint], step: StepSize) -> bool:
        """Move to setpoints that are at most one step away, and return whether the arms arrived.

        If the limits refuse the move of any arm, no arm moves.
        """
        plans = [
            interpreter.plan_to(target)
            for interpreter, target in zip(self.interpreters, setpoints, strict=True)
        ]
        motions = [plan for plan in plans if isinstance(plan, PlannedMotion)]
        allowed = len(motions) == len(plans) and not self.check_together(motions)
        return allowed and self.execute(motions, step)

    def stop(self) -> None:
        """Interrupt the current move, and refuse further moves.

        This is the only method that may be called from any thread.
        """
        self._stop.set()

    def require_ready(self) -> None:
        """Raise a `Fault` if the arms have a fault or were stopped."""
        if fault := self.fault:
            raise Fault(fault)

    def recover(self) -> None:
        """Clear the fault, and continue from where the arms are. No interrupted move is resumed."""
        self._stop.clear()
        with self._hold_on_error():
            for interpreter in self.interpreters:
                interpreter.arm.recover()
                interpreter.sync()
        self._fault = None

    def hold(self) -> None:
        """Make every arm stay where it is. If that fails, the reason is stored in `fault`.

        Each arm has its own thread, because one arm can take seconds to stop, or can fail, and the
        other arm must not wait for it.
        """
        with defer_signals(), ThreadPoolExecutor() as pool:
            futures = [pool.submit(interpreter.hold) for interpreter in self.interpreters]
            for future in futures:
                error = future.exception()
                if isinstance(error, Fault):
                    self._fault = str(error)
                elif error:
                    self._fault = f"An arm may not be held: {error!r}."

    def _wait_for_arms(self) -> bool:
        """Wait until no arm moves, and return whether the move was free of contact.

        Contact at one arm stops all arms, because they may be carrying one object together.
        """
        no_contact = True
        while True:
            try:
                # `any` could skip an arm, and an arm detects contact only when it is polled.
                if not sum(interpreter.arm.moving() for interpreter in self.interpreters):
                    return no_contact
            except ContactError:
                no_contact = False
                self.hold()
            self._stop.wait(POLL_S)
            self.require_ready()

    @contextmanager
    def _hold_on_error(self) -> Iterator[None]:
        """Hold all arms if the block raises anything, even `KeyboardInterrupt`."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, Fault):
                self._fault = str(error)
            fault_before_hold = self._fault
            self.hold()
            if self._fault != fault_before_hold:
                # An arm could not be held. That is more urgent than the first error.
                raise Fault(self._fault) from error
            raise
