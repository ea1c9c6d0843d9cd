"""The last moves, against going to and fro."""

from pydantic import Field

from showharness.deploy.plugins import Fit, Plugin, noted
from showharness.types import Observation


class History(Plugin):
    stack_position = 8
    moves: int = Field(default=5, ge=0, le=100)

    def prepare(self, fit: Fit) -> None:
        if fit.manifest and (own := fit.manifest.prompt.history) != self.moves:
            raise ValueError(
                f"it would change the prompt that the adapter was trained on, from {own} moves to "
                f"{self.moves}. Take it out, or train with --history {self.moves}"
            )

    def before(self, seen: Observation) -> Observation:
        return noted(seen, recent(seen, self.moves)) if self.moves else seen


def recent(seen: Observation, count: int) -> str:
    moves = ", ".join(" ".join(move.executed) for move in seen.past[::-1][:count])
    return f"Last moves, newest first: {moves or 'none'}."
