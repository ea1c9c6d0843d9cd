"""Arms that move together and stop together."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from showharness.errors import Fault
from showharness.exits import uninterrupted
from showharness.interpreters.arms import Motion, Refusal, Setpoint
from showharness.interpreters.arms.clock import POLL_S
from showharness.interpreters.arms.contact import ContactError
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.units import Action

STOPPED = "Stopped by the stop key. The arm is held."


class Arms:
    """Every move of every arm goes through here. After a fault, none does until `recover`."""

    def __init__(self, interpreters: Sequence[Interpreter]) -> None:
        self.interpreters = tuple(interpreters)
        """One an arm, left first."""
        self._stop = threading.Event()
        self._fault: str | None = None

    @property
    def setpoints(self) -> tuple[Setpoint, ...]:
        return tuple(interpreter.setpoint for interpreter in self.interpreters)

    @property
    def fault(self) -> str | None:
        return self._fault or (STOPPED if self._stop.is_set() else None)

    def plan(self, action: Action, step: StepSize) -> list[Motion] | Refusal:
        """A motion for every arm, or why none may move."""
        plans = [i.plan(unit, step) for i, unit in zip(self.interpreters, action, strict=True)]
        pairs = zip(action, plans, strict=True)
        if reasons := [f"{unit}: {p.reason}" for unit, p in pairs if isinstance(p, Refusal)]:
            return Refusal("; ".join(reasons))
        motions = [plan for plan in plans if isinstance(plan, Motion)]
        return self.check_together(motions) or motions

    def check_together(self, motions: Sequence[Motion]) -> Refusal | None:
        """For limits that no one arm can see."""
        return None

    def execute(self, motions: Sequence[Motion], step: StepSize) -> bool:
        """Move all arms together, and return whether each arrived."""
        with self._held_on_error():
            self.require_ready()
            for interpreter, motion in zip(self.interpreters, motions, strict=True):
                interpreter.start(motion)
            free = self._wait_for_arms()
            arrived = [interpreter.finish(step) for interpreter in self.interpreters]
            if not free:
                self.hold()
            return free and all(arrived)

    def step_to(self, setpoints: Sequence[Setpoint], step: StepSize) -> bool:
        """Go to setpoints that are a step away at most, if the limits let every arm."""
        plans = [i.plan_to(to) for i, to in zip(self.interpreters, setpoints, strict=True)]
        motions = [plan for plan in plans if isinstance(plan, Motion)]
        allowed = len(motions) == len(plans) and not self.check_together(motions)
        return allowed and self.execute(motions, step)

    def stop(self) -> None:
        """Cut a move short, and refuse more. This alone may be called from any thread."""
        self._stop.set()

    def require_ready(self) -> None:
        if fault := self.fault:
            raise Fault(fault)

    def recover(self) -> None:
        """Go on from where the arms now are. A move that was cut short is not taken up again."""
        self._stop.clear()
        with self._held_on_error():
            for interpreter in self.interpreters:
                interpreter.arm.recover()
                interpreter.sync()
        self._fault = None

    def hold(self) -> None:
        """All at once, as one arm can take seconds over it, or fail."""
        with uninterrupted(), ThreadPoolExecutor() as pool:
            for held in [pool.submit(interpreter.hold) for interpreter in self.interpreters]:
                if error := held.exception():
                    known = isinstance(error, Fault)
                    self._fault = str(error) if known else f"An arm may not be held: {error!r}."

    def _wait_for_arms(self) -> bool:
        """Returns whether they met nothing. Contact of one stops all, as they may share a load."""
        free = True
        while True:
            try:
                if not sum(interpreter.arm.moving() for interpreter in self.interpreters):
                    return free
            except ContactError:
                free = False
                self.hold()
            self._stop.wait(POLL_S)
            self.require_ready()

    @contextmanager
    def _held_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            known = self._fault = str(error) if isinstance(error, Fault) else self._fault
            self.hold()
            if self._fault != known:  # that an arm could not be held matters more
                raise Fault(self._fault) from error
            raise
