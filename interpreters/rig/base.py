"""Arms and cameras that work together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.cameras import Camera
from showharness.interpreters.cameras.drift import Drift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.arms import Arms
from showharness.types import Setup

AT_HOME = 0.003, 0.02
"""In metres and radians: only this close to home is the arm a landmark for the cameras."""


class Rig(Arms, ABC):
    """A rig set up for one task. Use it in a `with` block, on one thread."""

    physical: ClassVar[bool] = False
    setup: Setup
    homes: tuple[Setpoint, ...]
    cameras: Mapping[str, Camera]
    task_name: str
    shift: str = "none"
    """How a simulated scene differs from the usual one."""
    max_steps: int
    """The step budget. A simulated task's is for the default step size."""

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Get ready for an episode, and return its instruction. A real arm stays where it is."""

    def succeeded(self) -> bool | None:
        """Whether the task is done, as things stand. None where only a person can tell."""
        return None

    def mistaken(self) -> bool:
        """Whether an arm is known to be at work on the wrong object, as things stand."""
        return False

    def snapshot(self) -> Callable[[], None]:
        """A function that takes back any `reset` that follows."""
        return lambda: None

    def catch_up(self, step: StepSize) -> None:
        """A real arm that was moved by hand goes on from there, not from its old setpoint."""

    def at_home(self) -> bool:
        self.catch_up(StepSize())
        pairs = zip(self.homes, self.setpoints, strict=True)
        return all(np.less(home.gap(now), AT_HOME).all() for home, now in pairs)

    def drifts(self) -> list[Drift] | None:
        """The cameras that no longer see what they saw at calibration. None away from home."""
        return []

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
