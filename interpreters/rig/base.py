"""The base class of all rigs. A rig is a set of arms and cameras that work together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal, Self

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Force, Setpoint
from showharness.interpreters.cameras import CameraInterface
from showharness.interpreters.cameras.drift import CameraDrift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.arm_group import ArmGroup
from showharness.types import Picture, Setup
from showharness.units import Action

HOME_TOLERANCE = 0.003, 0.02
"""The distance (m) and the angle (rad) within which an arm counts as being at home.

The cameras use the arm as a landmark, which works only if the arm is this near to its home pose.
"""


class Rig(ArmGroup, ABC):
    """A rig set up for one task. Use it in a `with` block, on one thread."""

    physical: ClassVar[bool] = False
    """Whether the arms are real."""
    kind: str | None = None
    """A simulator's name, `sim-file` for a simulated rig's file, or the drivers of real arms."""
    setup: Setup
    """The number of arms and the names of the cameras."""
    homes: tuple[Setpoint, ...]
    """The pose at which each arm starts an episode, in the rig's frame."""
    cameras: Mapping[str, CameraInterface]
    task_name: str
    """The name of a simulated task. It is empty on a real rig."""
    task_digest: str = ""
    """A hash of the task file and its meshes, if the task comes from a file."""
    difficulty: str = ""
    """The task's group, in a benchmark that has groups."""
    needs_grasp: bool = True
    """False if the task is known to need no grasp."""
    noise_seed: int = 0
    """A seed for scripted noise, which makes episodes differ when all start at the same pose."""
    shift: str = "none"
    """How a simulated scene differs from the usual one."""
    max_steps: int
    """The most steps in one episode. For a simulated task, it assumes the default step size."""

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Get ready for an episode, and return its instruction. A real arm stays where it is."""

    def succeeded(self) -> bool | None:
        """Return whether the task is done at this moment, or None if only a person can tell."""
        return None

    def is_on_wrong_object(self) -> bool:
        """Return whether an arm is known to be handling the wrong object at this moment."""
        return False

    def ending(self) -> Literal["done", "max_steps"] | None:
        """Return why a simulator has ended the episode by its own rules, or None if it has not."""
        return None

    @property
    def has_expert(self) -> bool:
        """Whether the task has a scripted expert."""
        return False

    def require_expert(self, fix: str) -> None:
        """Raise an error that ends with `fix`, unless the task has a scripted expert."""
        raise ShowHarnessError(f"Only a simulated rig has an expert. {fix}")

    def expert(self, step: StepSize, subtask: str = "") -> Action:
        """Return the scripted expert's next action, for the whole task or for a subtask."""
        raise NotImplementedError

    def subtask(self) -> str:
        """Return the subtask that the expert is working on, or "" if it names none."""
        return ""

    def snapshot(self) -> Callable[[], None] | None:
        """Return a function that undoes any later `reset`, or None if that is impossible."""
        return lambda: None

    def sync_moved_arms(self, step: StepSize) -> None:
        """Reset the setpoint of any real arm that was moved by hand to where that arm is."""

    def forces(self) -> tuple[Force | None, ...]:
        """Return the force on each real arm's tool, with None where a driver reports no force."""
        return ()

    def live_pictures(self) -> dict[str, Picture]:
        """Return the newest picture of each real camera that has one, even during a move.

        Any thread may call this, and it never waits.
        """
        return {}

    def is_at_home(self) -> bool:
        """Return whether every arm is at its home pose.

        This first resets the setpoint of any real arm that was moved by hand.
        """
        self.sync_moved_arms(StepSize())
        pairs = zip(self.homes, self.setpoints, strict=True)
        return all(
            np.less(home.distance_to(setpoint), HOME_TOLERANCE).all() for home, setpoint in pairs
        )

    def drifts(self) -> list[CameraDrift]:
        """Compare the cameras with the calibration, and return the changes that block a policy.

        A *drift* is a camera that has moved or is swapped. On a real rig, this takes new pictures
        and saves any failure in the calibration folder. Away from the home pose, only a part of the
        comparison is possible, so an earlier failure still counts.
        """
        return []

    def require_cameras(self, compare: bool = True) -> None:
        """Raise a `Fault` if a camera has failed, has moved or is swapped with another.

        If `compare` is false, a comparison with the calibration that has passed is not repeated.
        """

    def accept_cameras(self) -> None:
        """Accept that the cameras were moved on purpose, for as long as the rig is open.

        Swapped cameras are never accepted.
        """

    def close(self) -> None:
        """Release the arms and cameras."""
        for camera in self.cameras.values():
            camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
