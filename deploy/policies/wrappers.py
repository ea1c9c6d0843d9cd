"""Wrappers that run a policy with the inputs and the step size that it was trained with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.types import Decision, Observation, Policy
from showharness.vlm.manifest import Manifest

MAX_START_OFFSET_M = 0.15
"""How far outside the training positions the tool may start, in metres.

A larger distance means that the rig uses a different coordinate frame from the training data.
"""


@dataclass(frozen=True)
class ManifestPolicy:
    """Wraps a tuned model, local or served, and fits each observation to the model's manifest."""

    model: Policy
    manifest: Manifest
    identity: str
    """A hash that changes when the model is trained further."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        for observation in batch:
            self._require_same_frame(observation)
        return self.model.decide(
            [self.manifest.match_training(observation) for observation in batch]
        )

    def _require_same_frame(self, observation: Observation) -> None:
        """At an episode's first step, refuse a tool position far outside the training range."""
        if observation.past or not self.manifest.positions:
            return
        low, high = np.array(self.manifest.positions)  # Each is (x, y), in metres.
        for arm in observation.arm_states:
            x, y = arm.pose[:2]
            distance_outside = np.maximum(low - (x, y), (x, y) - high)
            if np.any(distance_outside > MAX_START_OFFSET_M):
                raise ShowHarnessError(
                    f"The adapter reads the tool's position, and learnt x from {low[0]:.2f} to "
                    f"{high[0]:.2f} m and y from {low[1]:.2f} to {high[1]:.2f} m. This rig starts "
                    f"at x {x:.2f}, y {y:.2f}. Use the rig that it learnt on, or train without "
                    "--position."
                )


@dataclass(frozen=True)
class StepSizePolicy:
    """Wraps a policy, and adds its step size to each decision, so that any loop uses that size."""

    policy: Policy
    step_size: tuple[float, float]
    """The metres of one move, and the radians of one turn."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        decisions = self.policy.decide(batch)
        return [replace(decision, step_size=self.step_size) for decision in decisions]
