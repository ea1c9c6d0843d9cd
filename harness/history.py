"""The `history` plugin, which shows a hosted policy its last moves, so that it can avoid loops."""

from pydantic import Field

from showharness.deploy.plugins import Plugin, PolicyContext, add_notes
from showharness.types import Observation


class MoveHistory(Plugin):
    """Shows a hosted policy its last moves."""

    stack_position = 8
    moves: int = Field(default=5, ge=0, le=100)
    """The number of past moves to show.

    An adapter (a fine-tuned policy) accepts only the number that it was trained with.
    """

    def prepare(self, context: PolicyContext) -> None:
        if not context.manifest:
            return
        trained_moves = context.manifest.prompt.history
        if trained_moves != self.moves:
            raise ValueError(
                f"it would change the prompt that the adapter was trained on, from {trained_moves} "
                f"moves to {self.moves}. Take it out, or train with --history {self.moves}"
            )

    def before(self, observation: Observation) -> Observation:
        if not self.moves:
            return observation
        return add_notes(observation, describe_recent_moves(observation, self.moves))


def describe_recent_moves(observation: Observation, count: int) -> str:
    """Return a line for a prompt that lists the last `count` moves."""
    newest_first = observation.past[::-1]
    moves = ", ".join(" ".join(move.executed) for move in newest_first[:count])
    return f"Last moves, newest first: {moves or 'none'}."
