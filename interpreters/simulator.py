"""The base class of every simulator. docs/own-simulator.md explains how to write your own.

A *unit* is one discrete action, such as `MV_FWD`. The *tool point* is the point between the
fingers. A *distribution shift* is a variation of the scene, such as different lighting. The
*expert* is a scripted policy that reads the simulator's state.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint, Vector
from showharness.interpreters.interpreter import TRACKING_TOLERANCE, StepSize
from showharness.interpreters.limits import Workspace
from showharness.types import ArmState, Picture
from showharness.units import TRANSLATIONS, Action, Unit

__all__ = ["Simulator", "SimulatorSettings", "Workspace", "units_toward"]


@dataclass(frozen=True)
class SimulatorSettings:
    """The rig, task and distribution shifts that the user asked for."""

    rig: str
    """The name of the simulator's entry point, or the path of a rig file."""
    task: str
    """One of the simulator's `tasks` or, if it lists none, the text of `--task`."""
    shifts: tuple[str, ...] = ()
    """The distribution shifts that `--shift` names, out of the simulator's `shifts`."""


class Simulator(ABC):
    """One simulated scene, with its arms, cameras and task. Only one thread uses it.

    Lengths are in metres, and z is the height above the table. A subclass must define the abstract
    methods and `cameras`. Everything else is optional.
    """

    tasks: ClassVar[Collection[str]] = ()
    """The names that `--task` takes. If this is empty, any text is accepted."""
    suites: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Names that stand for several tasks, in `collect`, `eval` and `dagger`."""
    difficulty: ClassVar[Mapping[str, str]] = {}
    """Each task's difficulty group, for `eval` to report."""
    shifts: ClassVar[Sequence[str]] = ()
    """The names of the distribution shifts that `--shift` takes."""

    cameras: Sequence[str]
    """The names of the cameras."""
    heading: float = 0
    """The direction of `MV_FWD`, in radians about z from the x axis."""
    max_steps: int = 200
    """The largest number of steps in an episode, at the default step size."""
    tolerance: tuple[float, float] = TRACKING_TOLERANCE
    """(metres, radians): a move that ends this close to its target never counts as blocked."""
    pushing_is_normal: bool = False
    """If true, a move that ends before its target is not blocked, and the arm keeps pushing."""
    ends_at_success: bool = False
    """If true, an episode ends at its first success. Otherwise the policy must say `DONE`."""
    needs_grasp: bool = True
    """If false, the task can be done by pushing, so an empty gripper is no cause of a failure."""
    workspaces: Sequence[Workspace] = ()
    """A box for each arm's tool point. By default there is no limit."""
    homes: Sequence[Setpoint] = ()
    """Each arm's home pose. By default, it is where the arm starts with seed 0."""
    task_digest: str = ""
    """For a task that users can edit: a text that changes whenever the task does."""

    def __init__(self, settings: SimulatorSettings) -> None:
        self.settings = settings

    @property
    def task_name(self) -> str:
        """The task's name in datasets and reports. It must not contain a path."""
        return self.settings.task

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Set up the layout of `seed`, the same one every time, and return its instruction."""

    @abstractmethod
    def move(self, targets: Sequence[Setpoint]) -> None:
        """Drive each arm's tool point and gripper to its target, and return when they settle."""

    @abstractmethod
    def arm_states(self) -> Sequence[ArmState]:
        """Return each arm's state, left first. An empty, closed gripper must have width 0."""

    @abstractmethod
    def picture(self, camera: str) -> Picture:
        """Return a camera's current view, as RGB `uint8` of shape (height, width, 3)."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Return whether the task is done."""

    def expert(self, step: StepSize, subtask: str) -> Action:
        """Optional: return the expert's next unit for each arm, from the current state alone.

        `subtask` is a planner's command, or empty. An expert may ignore it.
        """
        raise NotImplementedError

    def subtask(self) -> str:
        """Optional: return what the expert is working on, in words."""
        return ""

    def snapshot(self) -> Any:
        """Optional: return the state that has changed since `reset`.

        It may contain only numbers, text, lists, dicts and arrays.
        """
        raise NotImplementedError

    def restore(self, snapshot: Any) -> None:
        """Optional: go back to the state in a snapshot.

        `reset` has just been called, and the snapshot's arrays have been converted to lists.
        """
        raise NotImplementedError

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        """Optional: return why an arm cannot reach a target, or None if it can."""
        return None

    def hold(self, arm: int) -> None:  # noqa: B027 - optional
        """Optional: stop pushing, after a move that was blocked."""

    def out_of_time(self) -> bool:
        """Optional: return whether the simulator's own time limit has ended the episode."""
        return False

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        """Optional: return a point's (x, y) in a picture, from (0, 0) at the top left to (1, 1)."""
        return None

    def sharp_picture(self, camera: str, height: int) -> Picture | None:
        """Optional: return the view of `picture` with this many rows, to show to the operator."""
        return None

    def wrong_object(self) -> bool:
        """Optional: return whether an arm is handling an object that the task does not name."""
        return False

    def object_positions(self) -> Mapping[str, Vector]:
        """Optional: return each object's position, for the hosted model that `evolve` asks."""
        return {}

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        """Optional: return another instruction that fits this state, and the expert's action.

        `retell` uses it to label the same pictures for a different instruction.
        """
        return None

    def close(self) -> None:  # noqa: B027 - optional
        """Optional: free the renderer."""


def units_toward(
    error: Vector, least: float, heading: float = 0, units: Sequence[Unit] = TRANSLATIONS
) -> list[Unit]:
    """Return the units that reduce an error, sorted by the error along each, largest first.

    Args:
        error: The goal minus the current position, in metres, in the rig's frame. For rotation
            units, it is a rotation vector in radians.
        least: A unit is left out unless the error along it is more than this, in metres or radians.
        heading: The direction of `MV_FWD`, in radians about z from the x axis.
        units: The units to choose from.
    """
    camera_to_rig = Rotation.from_euler("z", heading)
    error_along = {
        unit: error @ camera_to_rig.apply(unit.translation or unit.rotation) for unit in units
    }
    useful = [unit for unit in units if error_along[unit] > least]
    return sorted(useful, key=lambda unit: -error_along[unit])
