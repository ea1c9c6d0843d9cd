"""The `adaptive_step` plugin, which takes longer steps while the target is far."""

from dataclasses import replace

from pydantic import Field

from showharness.deploy.plugins import Plugin
from showharness.harness.target_distance import is_target_far
from showharness.interpreters.interpreter import MAX_STEP_SIZE
from showharness.types import Decision, Observation


class AdaptiveStep(Plugin):
    """Takes longer steps while the target is far."""

    stack_position = 10
    scale: float = Field(default=2, ge=1, le=2)
    """The factor on the step size while the target is far."""
    high: float = Field(default=0.06, ge=0, le=1)
    """A long step must end at least this many metres above the table."""

    def after(self, observation: Observation, decision: Decision) -> Decision:
        # Do not change a step that is scaled already, or a step that another plugin chose, such as
        # a move that `chunking` repeats.
        if decision.scale != 1 or decision.source == "plugin":
            return decision
        step_size = self._episode.step_size
        distance_m = self.scale * step_size.metres
        max_metres, max_radians = MAX_STEP_SIZE
        if distance_m > max_metres or self.scale * step_size.radians > max_radians:
            return decision
        if is_target_far(observation, decision, distance_m, self.high):
            return replace(decision, scale=self.scale)
        return decision
