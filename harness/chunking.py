"""Several moves for one decision, while the target is far."""

from pydantic import Field

from showharness.deploy.plugins import Plugin
from showharness.harness.far import is_far
from showharness.types import Decision, Observation
from showharness.units import Action


class Chunking(Plugin):
    stack_position = 11
    moves: int = Field(default=3, ge=2, le=5)
    high: float = Field(default=0.06, ge=0, le=1)
    _action: Action = ()
    _left: int = 0
    _due: int = 0
    """The step that would go on with the chunk."""

    def before(self, seen: Observation) -> Observation | Decision:
        again, size = Decision(self._action, "plugin"), self._episode.step_size.metres
        if self._left and len(seen.past) == self._due and is_far(seen, again, size, self.high):
            self._left, self._due = self._left - 1, self._due + 1
            return again
        self._left = 0
        return seen

    def after(self, seen: Observation, decision: Decision) -> Decision:
        if is_far(seen, decision, self.moves * self._episode.step_size.metres, self.high):
            self._action, self._left = decision.action, self.moves - 1
            self._due = len(seen.past) + 1
        return decision

    def resume(self) -> None:
        self._left = 0
