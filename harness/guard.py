"""The `guard` plugin, which nudges an arm that makes no progress."""

from dataclasses import replace

from pydantic import Field, PrivateAttr

from showharness.deploy.plugins import Halt, Plugin, add_notes
from showharness.dithering import DITHERING_STEPS, StallTracker
from showharness.types import Decision, Observation
from showharness.units import TRANSLATIONS, Unit


class Guard(Plugin):
    """Arms that have been nowhere new for `patience` steps take a move that is new from here."""

    stack_position = 9
    patience: int = Field(default=DITHERING_STEPS, ge=2, le=100)
    """The steps without a new place before a nudge. The policy gets a note after half of them."""
    tries: int = Field(default=10, ge=1, le=100)
    """The nudges after which the guard halts the episode."""
    _stall: StallTracker = PrivateAttr(default_factory=StallTracker)
    _moves_taken: frozenset[tuple[int, int, Unit]] = frozenset()
    """Each entry is a place's index, an arm, and a unit that the arm took there."""
    _nudges: int = 0
    _subtask: str = ""

    def before(self, observation: Observation) -> Observation:
        if observation.subtask != self._subtask:  # a new subtask may lead through the same places
            self._subtask = observation.subtask
            self.resume()
        self._stall.visit(observation.arm_states)
        if self._stall.stalled_steps >= self.patience // 2:
            return add_notes(observation, "You are making no progress. Try something else.")
        return observation

    def after(self, observation: Observation, decision: Decision) -> Decision:
        last_two = observation.past[-2:]
        blocked = len(last_two) == 2 and all(move.result != "ok" for move in last_two)
        stalled = self._stall.stalled_steps >= self.patience
        if (stalled or blocked) and Unit.DONE not in decision.action:
            if self._nudges == self.tries:
                raise Halt(f"The arm makes no progress, after {self.tries} nudges.")
            self._nudges += 1
            self._stall.stalled_steps = 0
            arms = range(len(observation.arm_states))
            action = tuple(self._nudge(decision, arm, blocked) for arm in arms)
            decision = replace(decision, action=action, source="plugin", label=None, scale=1)
        place = self._stall.place_index
        self._moves_taken |= {(place, arm, unit) for arm, unit in enumerate(decision.action)}
        return decision

    def resume(self) -> None:
        self._stall = StallTracker()
        self._moves_taken = frozenset()
        self._nudges = 0

    def _nudge(self, decision: Decision, arm: int, blocked: bool) -> Unit:
        """Return the likeliest translation that the arm has not tried from this place.

        Up is the safe direction when the arm is blocked, or the policy gives no probabilities.
        """
        if blocked or not decision.probabilities:
            return Unit.MV_UP
        place = self._stall.place_index
        untried = [
            unit
            for unit in TRANSLATIONS
            if unit != decision.action[arm] and (place, arm, unit) not in self._moves_taken
        ]
        probabilities = decision.probabilities[arm]
        return max(untried, key=lambda unit: probabilities.get(unit, 0), default=Unit.MV_UP)
