"""Rules and skills: a trigger on what the arm can tell, and a few units to run."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr

from showharness.deploy.places import Grip, Idleness, grip
from showharness.deploy.plugins.base import Fit, Plugin, only, stumbled
from showharness.interpreters.tables import Table
from showharness.types import Decision, Observation
from showharness.units import Unit

MAX_UNITS, MAX_RULES = 8, 50


def _upper(word: Any) -> Any:
    return word.strip().upper() if isinstance(word, str) else word


Typed = Annotated[Unit, BeforeValidator(_upper)]


class Rule(Table):
    """When all that is given holds, the units `do` run in place of the policy's, up to `times`."""

    do: tuple[Typed, ...] = Field(min_length=1, max_length=MAX_UNITS)
    times: int = Field(default=5, ge=1, le=50)
    arm: int = Field(default=0, ge=0, le=1)
    proposes: Typed | None = None
    gripper: Grip | None = None
    above: float | None = None
    below: float | None = None
    blocked: bool = False
    idle: int = Field(default=0, ge=0)

    def fits(self, seen: Observation, decision: Decision, idle: int) -> bool:
        arm = seen.arm_states[self.arm]
        return (
            self.proposes in (None, decision.action[self.arm])
            and self.gripper in (None, grip(arm))
            and (self.above is None or arm.pose[2] > self.above)
            and (self.below is None or arm.pose[2] < self.below)
            and (not self.blocked or stumbled(seen))
            and idle >= self.idle
        )


class Rules(Plugin):
    """The first that fits is taken."""

    each: tuple[Rule, ...] = Field(max_length=MAX_RULES)
    _used: tuple[int, ...] = ()
    _queue: tuple[Decision, ...] = ()
    _idle: Idleness = PrivateAttr(default_factory=Idleness)

    def prepare(self, fit: Fit) -> None:
        if any(rule.arm >= fit.setup.arms for rule in self.each):
            raise ValueError("the rig has one arm. Leave arm out")

    def before(self, seen: Observation) -> Observation | Decision:
        self._idle.visit(seen.arm_states)
        if stumbled(seen):  # the rest was meant for another place
            self.resume()
        return self._next() if self._queue else seen

    def after(self, seen: Observation, decision: Decision) -> Decision:
        for number, rule in enumerate(self.each):
            if self._used.count(number) < rule.times and rule.fits(
                seen, decision, self._idle.steps
            ):
                self._used, self._idle.steps = (*self._used, number), 0
                steps = (only(seen, u, None if u is Unit.DONE else [rule.arm]) for u in rule.do)
                self._queue = tuple(steps)
                return replace(self._next(), probabilities=decision.probabilities)
        return decision

    def resume(self) -> None:
        self._queue = ()

    def _next(self) -> Decision:
        first, self._queue = self._queue[0], self._queue[1:]
        return first
