"""The base class of real arms' drivers, and the settings that all of them have."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from showharness.config import Point, StrictConfig, Word
from showharness.interpreters.arms import Force, Frames, Vector
from showharness.interpreters.arms.chain import Chain
from showharness.interpreters.driver_lookup import CheckResult
from showharness.units import Unit

THEN_RECOVER = "then recover."
"""The end of the message of a fault that `Driver.recover` can clear."""
UNKNOWN_STATE = "The arm's state is unknown: inspect the arm, fix the connection, and start again."
"""The end of the message of a fault after which the arm's feedback cannot be trusted."""
Length = Annotated[float, Field(gt=0, le=1)]
"""A positive length in metres."""


class ArmSettings(StrictConfig):
    """An arm's section in the rig file. Each driver can add its own keys in a subclass."""

    driver: Word
    """The name of the driver's entry point."""
    address: str = ""
    """Where the driver finds the arm, such as an IP address or a CAN interface."""
    tool_offset: Point = (0, 0, 0)
    """The tool point, which is between the fingers, in metres, in the chain's last frame."""
    finger_reach: float = Field(default=0.01, ge=0, le=0.3)
    """How far the fingertips reach past the tool point, in metres."""
    opening: float = Field(default=0.08, gt=0, le=0.3)
    """The distance between the open fingers, in metres."""
    finger_length: Length = 0.035
    """The distance from the tool point back to the hand's body, in metres."""
    hand_size: tuple[Length, Length] = (0.08, 0.21)
    """The (thickness, width) of the hand's body, in metres. The fingers close along its width."""
    base_radius: Length = 0.1
    """The radius of an upright cylinder that contains the base and the shoulder, in metres."""


class Driver(ABC):
    """Connects to one real arm, and commands it in joint space.

    A driver checks no limits, because its caller does. It reports any failure by raising `Fault`.
    """

    Settings: ClassVar[type[ArmSettings]] = ArmSettings
    """The class that validates this driver's section in the rig file."""
    chain: Chain
    """The arm's kinematics."""
    rest: Vector | None = None
    """For an arm without brakes: the joint angles, in radians, at which it rests without power."""
    impossible_units: frozenset[Unit] = frozenset()
    """The rotation units that the arm cannot make, as seen from its base, facing its hand."""

    @abstractmethod
    def __init__(self, settings: ArmSettings) -> None:
        """Connect to the arm, without moving it."""

    @abstractmethod
    def joints(self) -> Vector:
        """Return the measured joint angles in radians.

        Raise `Fault` only if the feedback is lost, or is too old to trust.
        """

    @abstractmethod
    def width(self) -> float:
        """Return the measured distance between the fingers, in metres."""

    @abstractmethod
    def move(self, joints: Vector, seconds: float) -> None:
        """Start a move along the straight line in joint space, and return at once.

        Args:
            joints: The target angles, in radians.
            seconds: How long the move would take at its peak speed. With the time to accelerate
                and to brake, it takes longer.
        """

    @abstractmethod
    def grip(self, closed: bool) -> None:
        """Start to close or to open the gripper, and return at once."""

    @abstractmethod
    def moving(self) -> bool:
        """Return whether the arm or the gripper is still moving.

        It is called every few milliseconds until it returns False.
        """

    @abstractmethod
    def hold(self) -> None:
        """Stop, and stay at the measured joints with the motors on and the grip unchanged."""

    def force(self) -> Force | None:
        """Return the external force on the tool, without the arm's weight, or None if unknown.

        It is called as often as `moving`.
        """
        return None

    def feedback_is_late(self) -> bool:
        """Return whether the readings are too old to judge a step, but are not yet a fault."""
        return False

    def flange(self) -> Frames | None:
        """Return the chain's last frame as the arm's controller reports it, or else None.

        The result is a 4x4 pose in the base's frame. It is used to check `chain`, so it must not be
        computed from `chain`.
        """
        return None

    def identity(self) -> str | None:
        """Return a text, such as a serial number, that identifies this arm, or None if unknown."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise `Fault` if the arm is not able to move."""

    def recover(self) -> None:  # noqa: B027
        """Clear the fault that `check` raises, if that can be done without moving."""

    def power_off(self) -> None:  # noqa: B027
        """Switch the motors off. This is called only when the arm is at `rest`."""

    def close(self) -> None:  # noqa: B027
        """Disconnect, and leave the arm as it is."""

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[CheckResult]:
        """Yield the results of the tests that `rig check` runs before it connects."""
        yield from ()

    def findings(self) -> Iterator[CheckResult]:
        """Yield the results of the tests that `rig check` runs once connected."""
        yield from ()
