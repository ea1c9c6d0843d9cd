"""What passes between rigs, policies, datasets and the trainer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from showharness.units import Action, Unit

Picture = NDArray[np.uint8]
"""RGB, height x width x 3."""

Result = Literal["ok", "refused", "blocked", "interrupted"]
Source = Literal["human", "expert", "intervention", "agent", "policy", "plugin"]

EMPTY_GRASP_M = 0.004
"""A closed gripper narrower than this holds nothing."""
UNSEEN_SEED = 100_000
"""Where evaluation starts by default: far above the seeds that recording counts up from 0."""


@dataclass(frozen=True)
class Setup:
    """What rigs, datasets and adapters must agree on. The make of the arm is not part of it."""

    arms: int
    cameras: tuple[str, ...]

    def __str__(self) -> str:
        arms = "1 arm" if self.arms == 1 else f"{self.arms} arms"
        return f"{arms} and cameras {', '.join(self.cameras)}"

    def arms_seen_by(self, camera: str) -> range:
        """A camera such as `wrist_left` rides on one arm, and any other may see them all."""
        own = {"wrist_left": range(1), "wrist_right": range(1, 2)}
        return own.get(camera, range(2)) if self.arms == 2 else range(self.arms)


@dataclass(frozen=True)
class ArmState:
    """What an arm knows of itself, in the rig's frame: z is the height above the table."""

    pose: tuple[float, ...]
    """The measured tool point: x, y, z in metres, then a quaternion x, y, z, w."""
    joints: tuple[float, ...]
    """Radians."""
    gripper_width: float
    """Metres."""
    gripper_closed: bool
    """What was last commanded."""

    @property
    def holding(self) -> bool:
        return self.gripper_closed and self.gripper_width > EMPTY_GRASP_M


@dataclass(frozen=True)
class Move:
    """What one step really did. A refused step executed `STILL`."""

    executed: Action
    step_m: float
    step_rad: float
    result: Result
    reason: str = ""
    """Why the result is not `ok`, or which choice of a model the step overrides."""


@dataclass(frozen=True)
class Observation:
    """All that a policy may see."""

    task: str
    subtask: str
    images: Mapping[str, Picture]
    arm_states: tuple[ArmState, ...]
    past: tuple[Move, ...] = ()
    """The episode's moves so far, oldest first. It restarts if an arm moves off the record."""
    notes: tuple[str, ...] = ()
    """Sentences that plugins add to a hosted model's prompt. No tuned model sees them."""


@dataclass(frozen=True)
class Decision:
    """What to execute, and who said so."""

    action: Action
    source: Source = "policy"
    label: Action | None = None
    """What to learn from this step, where that is not `action`: under noise, for one."""
    probabilities: tuple[Mapping[Unit, float], ...] = ()
    """Per arm, over its legal units."""
    scale: float = 1
    """Multiplies the session's step size, for a fine or a coarse step."""
    halt: str = ""
    """Why the episode cannot go on, if it cannot. Nothing is executed then."""
    step_size: tuple[float, float] | None = field(default=None, compare=False)
    """The policy's own, in metres and radians. A session that was given none takes it."""


class Policy(Protocol):
    """Chooses the next action of each episode in a batch. It keeps no episode state."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]: ...
