"""A guard against dithering and lack of progress."""

from dataclasses import replace

from pydantic import Field, PrivateAttr

from showharness.deploy.places import Idleness
from showharness.deploy.plugins import Halt, Plugin, noted
from showharness.types import Decision, Observation
from showharness.units import SHIFTS, Unit


class Guard(Plugin):
    """Arms that have been nowhere new for `patience` steps take a move that is new from here."""

    stack_position = 9
    patience: int = Field(default=6, ge=2, le=100)
    tries: int = Field(default=10, ge=1, le=100)
    _idle: Idleness = PrivateAttr(default_factory=Idleness)
    _taken: frozenset[tuple[int, int, Unit]] = frozenset()
    """A place's number, an arm, and a unit that it took there."""
    _tried: int = 0
    _subtask: str = ""

    def before(self, seen: Observation) -> Observation:
        if seen.subtask != self._subtask:  # it may well lead through the same places
            self._subtask = seen.subtask
            self.resume()
        stalled = self._idle.visit(seen.arm_states) >= self.patience // 2
        return noted(seen, "You are making no progress. Try something else.") if stalled else seen

    def after(self, seen: Observation, decision: Decision) -> Decision:
        blocked = [move.result != "ok" for move in seen.past[-2:]] == [True, True]
        if (self._idle.steps >= self.patience or blocked) and Unit.DONE not in decision.action:
            if self._tried == self.tries:
                raise Halt(f"The arm makes no progress, after {self.tries} nudges.")
            self._tried, self._idle.steps = self._tried + 1, 0
            action = tuple(
                self._nudge(decision, arm, blocked) for arm in range(len(seen.arm_states))
            )
            decision = replace(decision, action=action, source="plugin", label=None, scale=1)
        self._taken |= {(self._idle.here, *pair) for pair in enumerate(decision.action)}
        return decision

    def resume(self) -> None:
        self._idle, self._taken, self._tried = Idleness(), frozenset(), 0

    def _nudge(self, decision: Decision, arm: int, blocked: bool) -> Unit:
        """The likeliest untried shift. Up is the safe way, where the model does not tell."""
        if blocked or not decision.probabilities:
            return Unit.MV_UP
        tried = {unit for place, own, unit in self._taken if (place, own) == (self._idle.here, arm)}
        scores = decision.probabilities[arm]
        untried = (unit for unit in SHIFTS if unit not in {*tried, decision.action[arm]})
        return max(untried, key=lambda unit: scores.get(unit, 0), default=Unit.MV_UP)
