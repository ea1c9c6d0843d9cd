"""The `rules` plugin, which runs a few fixed units when a condition on the arm is true.

A *unit* is a named step of one arm, such as `MV_UP`. In a `Rule`, `do` gives the units, and `times`
limits how often they run. The fields from `proposes` on are conditions, and all of those that are
given must be true.
"""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from showharness.config import StrictConfig
from showharness.deploy.plugins import Plugin, PolicyContext, last_step_failed, plugin_decision
from showharness.dithering import StallTracker
from showharness.errors import one_line
from showharness.types import Decision, Grip, Observation
from showharness.units import Unit

MAX_RULE_UNITS = 8
"""The most units that one rule may run."""
MAX_RULES = 50


# These three functions normalise a string from the harness file. Any other value passes through,
# for pydantic to check.
def _upper_case(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _split_words(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


AnyCaseUnit = Annotated[Unit, BeforeValidator(_upper_case)]
AnyCaseGrip = Annotated[Grip, BeforeValidator(_lower_case)]
UnitSequence = Annotated[
    tuple[AnyCaseUnit, ...],
    Field(min_length=1, max_length=MAX_RULE_UNITS),
    BeforeValidator(_split_words),
]


class Rule(StrictConfig):
    """When all its conditions are true, the units in `do` replace the policy's action.

    This happens at most `times` times.
    """

    do: UnitSequence
    """The units to run, one for each step."""
    times: int = Field(default=5, ge=1, le=50)
    """How often the rule may run in one episode."""
    arm: int = Field(default=0, ge=0, le=1)
    """The arm that is tested and moved: 0 for the left or only arm, and 1 for the right arm."""
    proposes: AnyCaseUnit | None = None
    """The policy must have chosen this unit."""
    gripper: AnyCaseGrip | None = None
    """The gripper must be in this state."""
    above: float = -10
    """The tool point must be higher than this, in metres. The default sets no limit."""
    below: float = 10
    """The tool point must be lower than this, in metres. The default sets no limit."""
    blocked: bool = False
    """If True, the last step must have been blocked or refused."""
    idle: int = Field(default=0, ge=0)
    """At least this many steps must have passed without progress.

    The count starts again when the arms reach a new place, and when a rule begins.
    """

    def model_post_init(self, _: object) -> None:
        if Unit.DONE in self.do:
            raise ValueError("only the policy says DONE. Take it out of do")
        if self.above >= self.below:
            raise ValueError("above must be less than below. Swap them")

    def matches(self, observation: Observation, decision: Decision, stalled_steps: int) -> bool:
        """Return whether all of the rule's conditions are true."""
        arm = observation.arm_states[self.arm]
        return (
            self.proposes in (None, decision.action[self.arm])
            and self.gripper in (None, arm.grip)
            and self.above < arm.pose[2] < self.below
            and (not self.blocked or last_step_failed(observation))
            and stalled_steps >= self.idle
        )


class RuleRunner(Plugin):
    """Runs the first rule that matches, in place of the policy's decision."""

    stack_position = 2
    each: tuple[Rule, ...] = Field(max_length=MAX_RULES)
    """The `[[rules]]` sections of the harness file, in order."""
    _started_rules: tuple[int, ...] = ()
    """The index of a rule, for each time that one was started in this episode."""
    _queued_steps: tuple[Decision, ...] = ()
    _stall: StallTracker = PrivateAttr(default_factory=StallTracker)

    @model_validator(mode="before")
    @classmethod
    def _check_each_rule(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Validate the rules one by one, so that an error counts them from 1 and not from 0."""
        for number, rule in enumerate(section["each"], start=1):
            try:
                Rule.model_validate(rule)
            except ValueError as error:
                raise ValueError(f"in rule {number}, {one_line(error)}") from error
        return section

    def prepare(self, context: PolicyContext) -> None:
        if any(rule.arm >= context.setup.arms for rule in self.each):
            raise ValueError("the rig has one arm. Remove the key arm from the rules")

    def before(self, observation: Observation) -> Observation | Decision:
        self._stall.visit(observation.arm_states)
        if last_step_failed(observation):
            # The arm is not where the rule's remaining steps expect it.
            self._queued_steps = ()
        return self._pop_step() if self._queued_steps else observation

    def after(self, observation: Observation, decision: Decision) -> Decision:
        for index, rule in enumerate(self.each):
            if self._started_rules.count(index) >= rule.times:
                continue
            if rule.matches(observation, decision, self._stall.stalled_steps):
                self._started_rules += (index,)
                self._stall.stalled_steps = 0
                self._queued_steps = tuple(
                    plugin_decision(observation, unit, [rule.arm]) for unit in rule.do
                )
                return replace(self._pop_step(), probabilities=decision.probabilities)
        return decision

    def resume(self) -> None:
        self._queued_steps = ()

    def _pop_step(self) -> Decision:
        step = self._queued_steps[0]
        self._queued_steps = self._queued_steps[1:]
        return step
