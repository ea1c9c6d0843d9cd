"""Holds a tuned model, local or served, to what its manifest says that it learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.types import Decision, Observation, Policy
from showharness.vlm.manifest import Manifest

OTHER_FRAME_M = 0.15
"""An episode that starts this far from every learnt position is taken to be in another frame."""


@dataclass(frozen=True)
class ManifestPolicy:
    model: Policy
    manifest: Manifest
    identity: str

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        for observation in batch:
            self._require_same_frame(observation)
        return self.model.decide([self.manifest.as_learnt(observation) for observation in batch])

    def _require_same_frame(self, observation: Observation) -> None:
        if observation.past or not self.manifest.positions:
            return
        low, high = np.array(self.manifest.positions)
        for x, y in (arm.pose[:2] for arm in observation.arm_states):
            if max(*(low - (x, y)), *((x, y) - high)) > OTHER_FRAME_M:
                raise ShowHarnessError(
                    f"The adapter reads the tool's position, and learnt x from {low[0]:.2f} to "
                    f"{high[0]:.2f} m and y from {low[1]:.2f} to {high[1]:.2f} m. This rig starts "
                    f"at x {x:.2f}, y {y:.2f}. Use the rig that it learnt on, or train without "
                    "--position."
                )


@dataclass(frozen=True)
class SizedPolicy:
    """Its decisions carry its step size, so that any loop runs it at that size."""

    policy: Policy
    step_size: tuple[float, float]

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [replace(one, step_size=self.step_size) for one in self.policy.decide(batch)]
