"""The `chunking` plugin, which repeats a move without asking the policy while the target is far.

A *chunk* is one move that the policy chose, together with its repeats.
"""

from pydantic import Field

from showharness.deploy.plugins import Plugin
from showharness.harness.target_distance import is_target_far
from showharness.types import Decision, Observation
from showharness.units import Action


class ActionChunking(Plugin):
    """Repeats a move without asking the policy, while the target is far."""

    stack_position = 11
    moves: int = Field(default=3, ge=2, le=5)
    """The number of moves in a chunk, including the one that the policy chose."""
    high: float = Field(default=0.06, ge=0, le=1)
    """A chunk must end at least this many metres above the table."""
    _action: Action = ()
    _repeats_left: int = 0
    _next_step_index: int = 0
    """The index of the step that continues the chunk.

    If the episode is at another step, something else has moved the arm, and the chunk ends.
    """

    def before(self, observation: Observation) -> Observation | Decision:
        if self._repeats_left and len(observation.past) == self._next_step_index:
            repeat = Decision(self._action, "plugin")
            if is_target_far(observation, repeat, self._episode.step_size.metres, self.high):
                self._repeats_left -= 1
                self._next_step_index += 1
                return repeat
        self._repeats_left = 0
        return observation

    def after(self, observation: Observation, decision: Decision) -> Decision:
        chunk_length_m = self.moves * self._episode.step_size.metres
        if is_target_far(observation, decision, chunk_length_m, self.high):
            self._action = decision.action
            self._repeats_left = self.moves - 1
            self._next_step_index = len(observation.past) + 1
        return decision

    def resume(self) -> None:
        self._repeats_left = 0
