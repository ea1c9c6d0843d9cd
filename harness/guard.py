"""The `guard` plugin, which nudges an arm that makes no progress.

A *place* is a pose of the arms, together with whether each holds something. The arms make no
progress while they only return to earlier places. A *nudge* is one move that replaces the policy's
move. A *unit* is a named step of one arm, such as `MV_UP`.
"""

from dataclasses import replace

from pydantic import Field, PrivateAttr

from showharness.deploy.plugins import Halt, Plugin, add_notes
from showharness.dithering import DITHERING_STEPS, StallTracker
from showharness.types import Decision, Observation
from showharness.units import TRANSLATIONS, Unit


class Guard(Plugin):
    """If the arms reach no new place for `patience` steps, tries a move not yet tried there."""

    stack_position = 9
    patience: int = Field(default=DITHERING_STEPS, ge=2, le=100)
    """The number of steps without a new place before a nudge.

    After half as many steps, a warning is added to a hosted policy's prompt.
    """
    tries: int = Field(default=10, ge=1, le=100)
    """The most nudges. If one more is needed, the guard halts the episode."""
    _stall: StallTracker = PrivateAttr(default_factory=StallTracker)
    _moves_taken: frozenset[tuple[int, int, Unit]] = frozenset()
    """Each entry is a place's index, an arm, and a unit that the arm executed at that place."""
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
            arm_indices = range(len(observation.arm_states))
            action = tuple(self._nudge(decision, arm, blocked) for arm in arm_indices)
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

        If the arm is blocked, or the policy gives no probabilities, return `MV_UP`, because up is
        the safe direction.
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
