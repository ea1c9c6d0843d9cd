"""Rules and skills: a trigger on what the arm can tell, and a few units to run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from showharness.deploy.places import Grip, Idleness, grip
from showharness.deploy.plugins import Fit, Plugin, only, stumbled
from showharness.errors import reason
from showharness.tables import Table
from showharness.types import Decision, Observation
from showharness.units import Unit

MAX_UNITS, MAX_RULES = 8, 50


def _folded(word: Any, case: Callable[[str], str]) -> Any:
    return case(word.strip()) if isinstance(word, str) else word


def _listed(units: Any) -> Any:
    return units.split() if isinstance(units, str) else units


TypedUnit = Annotated[Unit, BeforeValidator(lambda word: _folded(word, str.upper))]
TypedGrip = Annotated[Grip, BeforeValidator(lambda word: _folded(word, str.lower))]


class Rule(Table):
    """When all that is given holds, the units `do` run in place of the policy's, up to `times`."""

    do: Annotated[
        tuple[TypedUnit, ...], Field(min_length=1, max_length=MAX_UNITS), BeforeValidator(_listed)
    ]
    times: int = Field(default=5, ge=1, le=50)
    arm: int = Field(default=0, ge=0, le=1)
    proposes: TypedUnit | None = None
    gripper: TypedGrip | None = None
    above: float = -10
    below: float = 10
    blocked: bool = False
    idle: int = Field(default=0, ge=0)

    def model_post_init(self, _: object) -> None:
        if Unit.DONE in self.do:
            raise ValueError("only the policy says DONE. Take it out of do")
        if self.above >= self.below:
            raise ValueError("no height is both above and below those. Swap them")

    def fits(self, seen: Observation, decision: Decision, idle: int) -> bool:
        arm = seen.arm_states[self.arm]
        return (
            self.proposes in (None, decision.action[self.arm])
            and self.gripper in (None, grip(arm))
            and self.above < arm.pose[2] < self.below
            and (not self.blocked or stumbled(seen))
            and idle >= self.idle
        )


class Rules(Plugin):
    """The first that fits is taken."""

    stack_position = 2
    each: tuple[Rule, ...] = Field(max_length=MAX_RULES)
    _used: tuple[int, ...] = ()
    _queue: tuple[Decision, ...] = ()
    _idle: Idleness = PrivateAttr(default_factory=Idleness)

    @model_validator(mode="before")
    @classmethod
    def _numbered(cls, table: dict[str, Any]) -> dict[str, Any]:
        """So that an error counts rules as a person does."""
        for number, rule in enumerate(table["each"], 1):
            try:
                Rule.model_validate(rule)
            except ValueError as error:
                raise ValueError(f"in rule {number}, {reason(error)}") from error
        return table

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
                self._queue = tuple(only(seen, unit, [rule.arm]) for unit in rule.do)
                return replace(self._next(), probabilities=decision.probabilities)
        return decision

    def resume(self) -> None:
        self._queue = ()

    def _next(self) -> Decision:
        first, self._queue = self._queue[0], self._queue[1:]
        return first
