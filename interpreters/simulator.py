"""The base class of every simulator. docs/own-simulator.md explains how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint, Vector
from showharness.interpreters.interpreter import TRACKING, StepSize
from showharness.interpreters.limits import Workspace
from showharness.types import ArmState, Picture
from showharness.units import SHIFTS, Action, Unit

__all__ = ["Simulator", "SimulatorSettings", "Workspace", "units_toward"]


@dataclass(frozen=True)
class SimulatorSettings:
    """What the user asked for."""

    rig: str
    """The name of the simulator's entry point, or the path of a rig file."""
    task: str
    """One of the simulator's `tasks` or, if it lists none, the text of `--task`."""
    shifts: tuple[str, ...] = ()
    """Those of the simulator's `shifts` that `--shift` names."""


class Simulator(ABC):
    """One scene, used by one thread. Lengths are in metres, and z is the height above the table."""

    tasks: ClassVar[Collection[str]] = ()
    """The names that `--task` takes. If there are none, any text is passed on."""
    suites: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Names that stand for several tasks, in `collect`, `eval` and `dagger`."""
    difficulty: ClassVar[Mapping[str, str]] = {}
    """Each task's difficulty group, for `eval` to report."""
    shifts: ClassVar[Sequence[str]] = ()
    """The names that `--shift` takes."""

    cameras: Sequence[str]
    heading: float = 0
    """The direction of `MV_FWD`, in radians about z from the x axis."""
    max_steps: int = 200
    """An episode's budget of units, at the default step size."""
    tolerance: tuple[float, float] = TRACKING
    """In metres and radians. A move that ends this close to its target is never blocked."""
    pushing_is_normal: bool = False
    """If true, a move that falls short is not reported as blocked, and the arm keeps pushing."""
    ends_at_success: bool = False
    """If true, an episode ends at its first success. Otherwise the policy must say `DONE`."""
    workspaces: Sequence[Workspace] = ()
    """A box for each arm's tool point. By default there is no limit."""
    homes: Sequence[Setpoint] = ()
    """By default, where the arms start with seed 0."""
    task_digest: str = ""
    """For a task that users can edit: a text that changes whenever the task does."""

    def __init__(self, settings: SimulatorSettings) -> None:
        self.settings = settings

    @property
    def task_name(self) -> str:
        """The name in datasets and reports. It must not hold a path."""
        return self.settings.task

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Set up the layout of `seed`, the same one every time, and return its instruction."""

    @abstractmethod
    def move(self, targets: Sequence[Setpoint]) -> None:
        """Drive each arm's tool point and gripper to its target, and return when they settle."""

    @abstractmethod
    def arm_states(self) -> Sequence[ArmState]:
        """One for each arm, left first. An empty closed gripper must be zero wide."""

    @abstractmethod
    def picture(self, camera: str) -> Picture:
        """The camera's present view, as height x width x 3 bytes of RGB."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Whether the task is done."""

    def expert(self, step: StepSize, subtask: str) -> Action:
        """Optional: the next unit for each arm, chosen from the present state alone.

        `subtask` is a planner's command, or empty. An expert may ignore it.
        """
        raise NotImplementedError

    def subtask(self) -> str:
        """Optional: what the expert is working on, in words."""
        return ""

    def snapshot(self) -> Any:
        """Optional: what has changed since `reset`, as numbers, text, lists, dicts and arrays."""
        raise NotImplementedError

    def restore(self, snapshot: Any) -> None:
        """Go back to a snapshot, whose arrays are now lists. `reset` has just been called."""
        raise NotImplementedError

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        """Optional: why an arm cannot reach a target, or None if it can."""
        return None

    def hold(self, arm: int) -> None:  # noqa: B027 - optional
        """Optional: stop pushing, after a move that was blocked."""

    def out_of_time(self) -> bool:
        """Optional: whether the simulator's own time limit has ended the episode."""
        return False

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        """Optional: where a point is in a picture, from (0, 0) at the top left to (1, 1)."""
        return None

    def wrong_object(self) -> bool:
        """Optional: whether an arm is working on something that the instruction does not name."""
        return False

    def object_positions(self) -> Mapping[str, Vector]:
        """Optional: where things are, for a hosted proposer of `evolve` to read."""
        return {}

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        """Optional, for `retell`: another instruction that fits now, and the expert's action."""
        return None

    def close(self) -> None:  # noqa: B027 - optional
        """Optional: free the renderer."""


def units_toward(
    error: Vector, least: float, heading: float = 0, units: Sequence[Unit] = SHIFTS
) -> list[Unit]:
    """The units along which an error is more than `least`, the largest first.

    `error` is the goal minus the present position. For rotation units it is a rotation vector.
    """
    camera = Rotation.from_euler("z", heading)
    gains = {unit: error @ camera.apply(unit.shift or unit.turn) for unit in units}
    return sorted((unit for unit in units if gains[unit] > least), key=lambda unit: -gains[unit])
