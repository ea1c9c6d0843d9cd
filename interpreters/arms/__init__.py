"""What an interpreter needs of an arm, real or simulated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from showharness.types import ArmState

Vector = NDArray[np.float64]
Frames = NDArray[np.float64]
"""One or many 4x4 transforms."""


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

    @classmethod
    def at(cls, matrix: Frames, closed: bool) -> Self:
        return cls(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]), closed)

    @cached_property
    def matrix(self) -> Frames:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation.as_matrix(), self.position
        return matrix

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
    poses: Frames | None = None
    """A real arm's tool at even stages of the way, both ends included."""
    points: Vector | None = None
    """Its joints and fingertips at those stages."""
    grips: bool = False
    """Whether it is a `GRASP` or a `RELEASE`."""
    seconds: float = 0
    """How long the way would take at the top speed allowed."""


@dataclass(frozen=True)
class Force:
    """What the surroundings exert on a real arm's tool, in newtons, along the base's axes."""

    vector: Vector
    measured: bool
    """By force or torque sensors. Otherwise it is estimated, as from the motors' currents."""

    @property
    def newtons(self) -> float:
        return float(np.linalg.norm(self.vector))


@dataclass(frozen=True)
class Refusal:
    reason: str


class Arm(Protocol):
    def state(self) -> ArmState: ...

    def plan(self, target: Setpoint) -> Motion | Refusal:
        """Check a move without making it."""

    def start(self, motion: Motion) -> None:
        """Begin a move and return at once, so that several arms move together."""

    def moving(self) -> bool:
        """Whether the move is still under way. It returns at once, so that a stop can cut in.

        A real arm raises `ContactError` when it meets something.
        """

    def hold(self) -> None:
        """Stay where the arm is now, and keep the grip."""

    def recover(self) -> None:
        """Clear a fault, without moving."""
