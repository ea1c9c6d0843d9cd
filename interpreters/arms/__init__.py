"""The interface between the interpreter and an arm, real or simulated, and the types it uses.

The *tool point* is the point between the fingers. The *tool's frame* has its origin there, with z
along the fingers and y in the direction in which they close.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from showharness.types import ArmState

Vector = NDArray[np.float64]
"""An array of floats: one vector, or several that are stacked."""
Frames = NDArray[np.float64]
"""One or many homogeneous transforms, of shape (..., 4, 4), with translations in metres."""


@dataclass(frozen=True)
class Setpoint:
    """A pose of the tool in the rig's frame, together with the state of the gripper."""

    position: Vector
    """The tool point, in metres."""
    rotation: Rotation
    """The orientation of the tool's frame, whose z axis runs along the fingers."""
    closed: bool
    """Whether the gripper is closed."""

    @classmethod
    def from_state(cls, state: ArmState) -> Self:
        """Return the setpoint at an arm's measured state."""
        pose = np.array(state.pose)
        return cls(pose[:3], Rotation.from_quat(pose[3:]), state.gripper_closed)

    @classmethod
    def from_matrix(cls, matrix: Frames, closed: bool) -> Self:
        """Return the setpoint at a 4x4 transform."""
        return cls(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]), closed)

    @cached_property
    def matrix(self) -> Frames:
        """The pose as a 4x4 transform."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.rotation.as_matrix()
        matrix[:3, 3] = self.position
        return matrix

    @property
    def pose(self) -> tuple[float, ...]:
        """The pose as (x, y, z, qx, qy, qz, qw)."""
        return (*self.position.tolist(), *self.rotation.as_quat().tolist())

    def distance_to(self, other: "Setpoint") -> tuple[float, float]:
        """Return the distance to another setpoint in metres, and the angle to it in radians."""
        turn = (self.rotation.inv() * other.rotation).magnitude()
        return float(np.linalg.norm(self.position - other.position)), float(turn)


@dataclass(frozen=True)
class PlannedMotion:
    """A move that has been checked, and that the arm can make."""

    target: Setpoint
    joints: Vector | None = None
    """The joint angles at the target, in radians. None if the joints do not move."""
    poses: Frames | None = None
    """A real arm's tool poses at evenly spaced waypoints, start to end: (waypoints, 4, 4)."""
    points: Vector | None = None
    """The positions of a real arm's joints and fingertips, in metres: (waypoints, points, 3)."""
    uses_gripper: bool = False
    """Whether the move is a `GRASP` or a `RELEASE`."""
    seconds: float = 0
    """How long the move would take at the top speed allowed."""


@dataclass(frozen=True)
class Force:
    """The external force on a real arm's tool."""

    vector: Vector
    """In newtons, along the axes of the arm's base."""
    measured: bool
    """True if force or torque sensors measured it. False if it is only an estimate."""

    @property
    def newtons(self) -> float:
        """The magnitude of the force."""
        return float(np.linalg.norm(self.vector))


@dataclass(frozen=True)
class Refusal:
    """The reason why a move is not allowed. Planning returns it in place of a `PlannedMotion`."""

    reason: str


class ArmInterface(Protocol):
    """What the interpreter needs of an arm, real or simulated."""

    def state(self) -> ArmState:
        """Return the measured state, with the tool's pose in the rig's frame."""

    def plan(self, target: Setpoint) -> PlannedMotion | Refusal:
        """Check a move without making it."""

    def start(self, motion: PlannedMotion) -> None:
        """Begin a move and return at once, so that several arms move together."""

    def moving(self) -> bool:
        """Return whether the move is still under way. Never block, so that a stop can interrupt.

        The caller must keep calling this, because each call also advances a real arm's move and
        checks for contact.

        Raises:
            ContactError: If a real arm has run into something.
        """

    def hold(self) -> None:
        """Stay where the arm is now, and keep the grip."""

    def recover(self) -> None:
        """Clear a fault, without moving."""
