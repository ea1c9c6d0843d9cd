"""Coarse steps while the target is far."""

from dataclasses import replace

from pydantic import Field

from showharness.deploy.plugins import Plugin
from showharness.harness.far import is_far
from showharness.interpreters.interpreter import LONGEST
from showharness.types import Decision, Observation


class AdaptiveStep(Plugin):
    stack_position = 10
    scale: float = Field(default=2, ge=1, le=2)
    high: float = Field(default=0.06, ge=0, le=1)

    def after(self, seen: Observation, decision: Decision) -> Decision:
        size = self._episode.step_size
        fits = self.scale * size.metres <= LONGEST[0] and self.scale * size.radians <= LONGEST[1]
        far = fits and is_far(seen, decision, self.scale * size.metres, self.high)
        usual = decision.scale == 1 and decision.source != "plugin"  # a chunk is long already
        return replace(decision, scale=self.scale) if far and usual else decision
