"""The data types that pass between rigs, policies, datasets and the trainer.

A *rig* is the arms and cameras of one robot, real or simulated. A *unit* is one action of one arm,
such as `MV_LEFT` (see `showharness.units`). The *tool point* is the point between the fingertips.
An *adapter* is the set of LoRA weights that training produces.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from showharness.units import Action, Unit

Picture = NDArray[np.uint8]
"""An RGB image, shaped (height, width, 3)."""

Grip = Literal["open", "empty", "holding"]
MoveResult = Literal["ok", "refused", "blocked", "interrupted"]
"""How a step ended: it succeeded, a limit refused it, contact blocked it, or it was stopped."""
DecisionSource = Literal["human", "expert", "intervention", "agent", "policy", "plugin"]
"""Who chose an action. An intervention is a correction of a policy by a person or an expert."""

EMPTY_GRASP_M = 0.004
"""A closed gripper narrower than this holds nothing."""
FIRST_EVAL_SEED = 100_000
"""The default first seed of an evaluation. Recording counts up from 0, and stays far below it."""


@dataclass(frozen=True)
class Setup:
    """The number of arms and the names of the cameras.

    A rig, a dataset and an adapter must agree on these. The make of the arm may differ.
    """

    arms: int
    """The number of arms."""
    cameras: tuple[str, ...]

    def __str__(self) -> str:
        arms = "1 arm" if self.arms == 1 else f"{self.arms} arms"
        return f"{arms} and cameras {', '.join(self.cameras)}"

    def arms_seen_by(self, camera: str) -> range:
        """Return the indices of the arms that a camera shows. A wrist camera shows only its arm."""
        if self.arms == 2 and camera == "wrist_left":
            return range(1)
        if self.arms == 2 and camera == "wrist_right":
            return range(1, 2)
        return range(self.arms)


@dataclass(frozen=True)
class ArmState:
    """The state of one arm, in the rig's frame, where z is the height above the table."""

    pose: tuple[float, ...]
    """The measured tool point: x, y, z in metres, then a quaternion x, y, z, w."""
    joints: tuple[float, ...]
    """The measured joint angles, in radians."""
    gripper_width: float
    """The measured distance between the fingers, in metres."""
    gripper_closed: bool
    """True if the last command to the gripper was to close.

    Before the first command, a real gripper counts as closed unless it is measured to be open.
    """

    @property
    def holding(self) -> bool:
        """True if the gripper is closed and an object keeps its fingers apart."""
        return self.gripper_closed and self.gripper_width > EMPTY_GRASP_M

    @property
    def grip(self) -> Grip:
        """The gripper's state in one word. `empty` means closed on nothing."""
        if self.holding:
            return "holding"
        return "empty" if self.gripper_closed else "open"


@dataclass(frozen=True)
class Move:
    """What one step really did. A refused step executed `STILL`."""

    executed: Action
    step_m: float
    """The step size of a translation, in metres."""
    step_rad: float
    """The step size of a rotation, in radians."""
    result: MoveResult
    reason: str = ""
    """Why the result is not `ok`, or which choice of a model the step overrides."""


@dataclass(frozen=True)
class Observation:
    """All that a policy may see."""

    task: str
    """The instruction, such as "Lift the red cube"."""
    subtask: str
    """The part of the task to do next. It is empty if the task has no subtasks."""
    images: Mapping[str, Picture]
    """One picture for each camera, by the camera's name."""
    arm_states: tuple[ArmState, ...]
    """One state for each arm, left first."""
    past: tuple[Move, ...] = ()
    """The episode's moves so far, oldest first. It is cleared if an arm moves outside a step."""
    notes: tuple[str, ...] = ()
    """Sentences that plugins add to a hosted model's prompt. No tuned model sees them."""


@dataclass(frozen=True)
class Decision:
    """The action to execute next, and who chose it."""

    action: Action
    source: DecisionSource = "policy"
    label: Action | None = None
    """The action to learn from this step, if it is not `action` (as when noise was added)."""
    probabilities: tuple[Mapping[Unit, float], ...] = ()
    """For each arm, the probability that the policy gave to each legal unit."""
    scale: float = 1
    """Multiplies the session's step size, for a fine or a coarse step."""
    halt: str = ""
    """The reason why the episode must stop, or "". If there is a reason, nothing is executed."""
    step_size: tuple[float, float] | None = field(default=None, compare=False)
    """The policy's step size, in metres and radians. It is the default for the session."""


class Policy(Protocol):
    """Chooses the next action of each episode in a batch. It keeps no episode state."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        """Return one decision for each observation, in the same order."""
