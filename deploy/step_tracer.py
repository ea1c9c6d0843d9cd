"""Traces the steps of a running episode, for a report and for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from statistics import median

from showharness.data.schema import EpisodeOutcome, Step
from showharness.deploy.hosted.access import safe_excerpt
from showharness.deploy.hosted.exchange import HostedExchange
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.session import Session
from showharness.deploy.traces import DecisionTrace, LatestDecision, StepTrace
from showharness.errors import one_line
from showharness.progress import print_status
from showharness.units import Action, Unit

INDENT = " " * 6
"""Puts a line under the action of a printed step."""


def round_probabilities(arms: Sequence[Mapping[Unit, float]]) -> tuple[dict[Unit, float], ...]:
    """Round each arm's probabilities, to keep the files small."""
    return tuple({unit: round(p, 3) for unit, p in arm.items()} for arm in arms)


class StepTracer:
    """Joins each step of a session with the trace of its decision, and with the expert's action."""

    def __init__(self, session: Session, policy: HarnessedPolicy) -> None:
        self._session = session
        self._policy = policy
        self._expert_action = self._ask_expert()

    @property
    def latest(self) -> LatestDecision:
        """The policy's latest decision for this session."""
        return self._policy.latest_decision_of(self._session)

    def trace(self, step: Step) -> StepTrace:
        """Return the trace of the step that was just made. Call this once for every step."""
        move = step.move
        # The scene is now as the next step will find it, so the expert is asked one step ahead.
        label, self._expert_action = self._expert_action, self._ask_expert()
        ends_subtask = step.observation.subtask and set(step.action) == {Unit.STILL}
        if ends_subtask and label and Unit.DONE not in label:
            label = None  # the expert follows the whole task, and makes no such pause
        return StepTrace(
            action=tuple(step.action),
            result=move.result,
            probabilities=round_probabilities(step.probabilities),
            label=label,
            reason="" if move.result == "ok" else move.reason,
            step_size=(move.step_m, move.step_rad),
            decision=self.latest.trace,
        )

    @cached_property
    def _has_expert(self) -> bool:
        return self._session.rig.has_expert  # this tries the expert, so it can fail too

    def _ask_expert(self) -> Action | None:
        try:
            return self._session.rig.expert(self._session.step_size) if self._has_expert else None
        except Exception as error:  # a policy reaches states that a user's expert never saw
            _warn_of_failed_expert(one_line(error))
            return None


@cache  # so that each cause is printed once
def _warn_of_failed_expert(cause: str) -> None:
    print_status(f"Some steps are not compared with the expert, because it failed: {cause}")


class StepPrinter:
    """A session's recorder that prints the task, and then each step with its explanation."""

    def __init__(self, session: Session, policy: HarnessedPolicy) -> None:
        self._tracer = StepTracer(session, policy)
        self._seconds: list[float] = []
        self._previous = DecisionTrace()
        self._unprinted_task = session.task

    def add(self, step: Step) -> None:
        trace = self._tracer.trace(step)
        self._seconds.append(self._tracer.latest.seconds)
        self._print_decision(trace.decision)
        parts = [f"{len(self._seconds):>4}", _describe_action(trace), _format(self._seconds[-1])]
        if trace.label and trace.differs:
            parts.append(f"expert: {' '.join(trace.label)}")
        parts += map(str, trace.decision.changes)
        if trace.result != "ok":
            parts.append(f"{trace.result}: {trace.reason}")
        print_status("  ".join(parts))

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Print the decision that halted the episode, if one did, and the decisions' times."""
        if outcome.end_reason == "halted":
            self._print_decision(self._tracer.latest.trace)
        if self._seconds:
            print_status(
                f"A decision took {_format(median(self._seconds))} at the median, and "
                f"{_format(max(self._seconds))} at most."
            )

    def discard(self) -> None:
        """Do nothing, because nothing was stored."""

    def _print_decision(self, decision: DecisionTrace) -> None:
        if self._unprinted_task:  # not earlier, because the cameras may fail before a first step
            print_status(self._unprinted_task)
            self._unprinted_task = ""
        for line in _news(decision, self._previous):
            print_status(INDENT + line)
        self._previous = decision


def _news(decision: DecisionTrace, previous: DecisionTrace) -> Iterator[str]:
    """Yield a line for each reply of a hosted model, and for each state that has changed."""
    yield from map(_describe_exchange, decision.exchanges)
    if decision.subtask not in ("", previous.subtask):
        yield safe_excerpt(f"Now: {decision.subtask}")
    for state in decision.plugin_states:
        if state not in previous.plugin_states:
            yield safe_excerpt(state)


def _describe_exchange(exchange: HostedExchange) -> str:
    if exchange.reply is None:
        return safe_excerpt(f"{exchange.model} gave no reply: {exchange.error}")
    line = f"{exchange.model} said: {safe_excerpt(exchange.reply)}"
    if exchange.reasoning:
        line += f"\n{INDENT}  Its reasoning: {safe_excerpt(exchange.reasoning)}"
    if exchange.refused:
        line += f"\n{INDENT}  Refused, as {exchange.refused}."
    return line


def _describe_action(trace: StepTrace) -> str:
    words = [str(unit) for unit in trace.action]
    for arm, probabilities in enumerate(trace.probabilities):
        if probabilities:
            words[arm] += f" {probabilities.get(trace.action[arm], 0):.0%}"
    return " ".join(f"{word:<13}" for word in words)


def _format(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
