"""What an interpreter needs of an arm, real or simulated."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from showharness.types import ArmState

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Setpoint:
    """Where the tool point should be, in the rig's frame. Its z axis runs along the fingers."""

    position: Vector
    rotation: Rotation
    closed: bool

    @classmethod
    def of(cls, state: ArmState) -> Self:
        pose = np.array(state.pose)
        return cls(pose[:3], Rotation.from_quat(pose[3:]), state.gripper_closed)

    @property
    def pose(self) -> tuple[float, ...]:
        return (*self.position.tolist(), *self.rotation.as_quat().tolist())

    def gap(self, other: "Setpoint") -> tuple[float, float]:
        """How far away another setpoint is, in metres and in radians."""
        turn = (self.rotation.inv() * other.rotation).magnitude()
        return float(np.linalg.norm(self.position - other.position)), float(turn)


@dataclass(frozen=True)
class Motion:
    """A move that the arm has checked and can make."""

    target: Setpoint
    joints: Vector | None = None
    """None where only the gripper moves, or nothing."""


@dataclass(frozen=True)
class Refusal:
    reason: str


class Arm(Protocol):
    def state(self) -> ArmState: ...

    def plan(self, target: Setpoint) -> Motion | Refusal:
        """Check a move without making it."""

    def start(self, motion: Motion) -> None:
        """Begin a move and return at once, so that several arms move together."""

    def wait(self) -> None:
        """Return when the move has ended."""

    def hold(self) -> None:
        """Stay where the arm is now, and keep the grip."""
