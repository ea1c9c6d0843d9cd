"""Arms and cameras that work together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal, Self

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Force, Setpoint
from showharness.interpreters.cameras import Camera
from showharness.interpreters.cameras.drift import Drift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.arms import Arms
from showharness.types import Setup
from showharness.units import Action

AT_HOME = 0.003, 0.02
"""In metres and radians: only this close to home is the arm a landmark for the cameras."""


class Rig(Arms, ABC):
    """A rig set up for one task. Use it in a `with` block, on one thread."""

    physical: ClassVar[bool] = False
    setup: Setup
    homes: tuple[Setpoint, ...]
    cameras: Mapping[str, Camera]
    task_name: str
    task_digest: str = ""
    """Of a task file and its meshes."""
    difficulty: str = ""
    """The task's group, in a benchmark that has groups."""
    noise_seed: int = 0
    """Tells episodes apart, for scripted noise, where they all start from the same pose."""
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

    def ending(self) -> Literal["done", "max_steps"] | None:
        """Why a simulator has ended the episode by its own rules, if it has."""
        return None

    def require_expert(self, fix: str) -> None:
        raise ShowHarnessError(f"Only a simulated rig has an expert. {fix}")

    def expert(self, step: StepSize, subtask: str = "") -> Action:
        """What the task's scripted expert would do now, for the whole task or for a subtask."""
        raise NotImplementedError

    def subtask(self) -> str:
        """What the expert is working on, if it says."""
        return ""

    def snapshot(self) -> Callable[[], None] | None:
        """A function that takes back any `reset` that follows, or None if that is impossible."""
        return lambda: None

    def catch_up(self, step: StepSize) -> None:
        """A real arm that was moved by hand goes on from there, not from its old setpoint."""

    def forces(self) -> tuple[Force | None, ...]:
        """On each real arm's tool now. None where a driver reports none."""
        return ()

    def at_home(self) -> bool:
        self.catch_up(StepSize())
        pairs = zip(self.homes, self.setpoints, strict=True)
        return all(np.less(home.gap(now), AT_HOME).all() for home, now in pairs)

    def drifts(self) -> list[Drift]:
        """Compare the cameras with the calibration, and return those that keep a policy away.

        Away from home less can be told, and a failure from earlier stands.
        """
        return []

    def require_cameras(self, compare: bool = True) -> None:
        """Raise a `Fault` if a camera has failed, has moved or is swapped.

        Without `compare`, a comparison that has passed is not repeated.
        """

    def accept_cameras(self) -> None:
        """A person says that the cameras have moved on purpose. It holds while the rig is open.

        Swapped cameras are never accepted.
        """

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
