"""What is kept about each decision and each step, so that an episode can be explained later."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from showharness.deploy.hosted.exchange import HostedExchange
from showharness.types import MoveResult, Observation
from showharness.units import Action, Unit

OSCILLATION_RULE = "the rule against oscillation"
AGREEING_STEPS = 3
"""After this many steps in a row that agree with the expert, an earlier departure has ended."""


@dataclass(frozen=True)
class ChoiceChange:
    """A choice that a plugin, or the rule against oscillation, made in place of the policy."""

    by: str
    """The plugin's section in the harness file, or `OSCILLATION_RULE`."""
    before: Action | None
    """The action that was replaced, or None if the policy was not asked."""
    after: Action
    scale: float = 1
    """The factor by which the step's size was changed."""

    def __str__(self) -> str:
        if self.before is None:
            return f"{self.by} chose {' '.join(self.after)} without asking the policy"
        changes = []
        if self.before != self.after:
            changes.append(f"changed {' '.join(self.before)} to {' '.join(self.after)}")
        if self.scale != 1:
            changes.append(f"made the step {self.scale:g} times as large")
        return f"{self.by} {' and '.join(changes)}"


@dataclass(frozen=True)
class DecisionTrace:
    """How one decision came about."""

    prompt: str = ""
    """The text that a tuned model was given. A hosted model's text is in `exchanges`."""
    subtask: str = ""
    """The subtask that the policy was given, such as a planner's command."""
    plugin_states: tuple[str, ...] = ()
    """What the plugins say of their own state, such as a planner's summary."""
    changes: tuple[ChoiceChange, ...] = ()
    exchanges: tuple[HostedExchange, ...] = ()
    """Each request that the policy or a plugin sent to a hosted model for this decision."""


@dataclass(frozen=True)
class LatestDecision:
    """A decision's trace, with the facts that are not stored with it."""

    trace: DecisionTrace = field(default_factory=DecisionTrace)
    observation: Observation | None = None
    """The observation as the plugins passed it on, or None before the first decision."""
    seconds: float = 0
    """The time that the plugins and the policy took."""


@dataclass(frozen=True)
class StepTrace:
    """One step, as a trial's file stores it and the report's player shows it."""

    action: Action
    result: MoveResult
    probabilities: tuple[dict[Unit, float], ...]
    """For each arm, the probability that the policy gave to each unit."""
    label: Action | None = None
    """The action to compare with: the expert's, or the recorded one when a dataset is scored."""
    reason: str = ""
    """Why the result is not `ok`."""
    step_size: tuple[float, float] | None = None
    """The metres of a move and the radians of a turn, or None if they were not stored."""
    decision: DecisionTrace = field(default_factory=DecisionTrace)

    @property
    def differs(self) -> bool:
        """Whether there is a label, and the action is another."""
        return self.label is not None and self.label != self.action


def first_lasting_departure(steps: Sequence[StepTrace]) -> int | None:
    """Return the index of the step at which a policy left the expert's way for good, if it did.

    A single difference means little, because two units are often equally good. So this is the
    first difference after which `AGREEING_STEPS` steps in a row never agree again.
    """
    departure, agreeing = None, 0
    for index, step in enumerate(steps):
        if step.label is None:
            continue
        agreeing = 0 if step.differs else agreeing + 1
        if agreeing >= AGREEING_STEPS:
            departure = None
        elif step.differs and departure is None:
            departure = index
    return departure
