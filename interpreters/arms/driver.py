"""What a real arm's driver provides. It speaks joints, and leaves every limit to its caller."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from showharness.interpreters.arms import Force, Frames, Vector
from showharness.interpreters.arms.chain import Chain
from showharness.interpreters.plugins import Finding
from showharness.tables import Point, Table, Word
from showharness.units import Unit

RECOVER = "then recover."
UNKNOWN_STATE = "The arm's state is unknown: look at it, mend the link, and start again."
Length = Annotated[float, Field(gt=0, le=1)]


class ArmSettings(Table):
    """An arm's table in the rig file. A driver's subclass adds its own keys."""

    driver: Word
    address: str = ""
    tool_offset: Point = (0, 0, 0)
    """From the chain's last frame to the tool point, between the fingers."""
    finger_reach: float = Field(default=0.01, ge=0, le=0.3)
    """How far the fingertips reach past the tool point."""
    opening: float = Field(default=0.08, gt=0, le=0.3)
    finger_length: Length = 0.035
    """From the tool point back to the hand's body."""
    hand_size: tuple[Length, Length] = (0.08, 0.21)
    """The body's thickness, and its width in the direction in which the fingers close."""
    base_radius: Length = 0.1
    """Of an upright cylinder that holds the base and the shoulder."""


class Driver(ABC):
    """Building one connects, and moves nothing. Trouble is raised as a `Fault`."""

    Settings: ClassVar[type[ArmSettings]] = ArmSettings
    chain: Chain
    rest: Vector | None = None
    """A posture in which the arm lies still without power, if it would otherwise fall."""
    impossible_units: frozenset[Unit] = frozenset()
    """The turns that it cannot make, as seen from its base when looking at its hand."""

    @abstractmethod
    def __init__(self, settings: ArmSettings) -> None: ...

    @abstractmethod
    def joints(self) -> Vector:
        """As measured now, in radians. It raises only if the feedback is lost or stale."""

    @abstractmethod
    def width(self) -> float:
        """Between the fingers, in metres."""

    @abstractmethod
    def move(self, joints: Vector, seconds: float) -> None:
        """Start along the straight line in joint space. At its fastest, it would take `seconds`."""

    @abstractmethod
    def grip(self, closed: bool) -> None:
        """Start to close or to open."""

    @abstractmethod
    def moving(self) -> bool:
        """Whether either is under way. It is called every few milliseconds until it is false."""

    @abstractmethod
    def hold(self) -> None:
        """Stop, and stay at the measured joints with the motors on and the grip unchanged."""

    def force(self) -> Force | None:
        """Without the arm's own weight, or None if unknown. It is read as often as `moving`."""
        return None

    def feedback_is_late(self) -> bool:
        """Whether the readings are too old to end a step by, although the link is not yet lost."""
        return False

    def flange(self) -> Frames | None:
        """Where the arm itself says that the chain's last frame is, if it does."""
        return None

    def identity(self) -> str | None:
        """What tells this arm from another that took its address, such as a serial number."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise if the arm is in no state to move."""

    def recover(self) -> None:  # noqa: B027
        """Clear what `check` raises, if that can be done without moving."""

    def power_off(self) -> None:  # noqa: B027
        """Called only at `rest`."""

    def close(self) -> None:  # noqa: B027
        """Disconnect, and leave the arm as it is."""

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[Finding]:
        """What `rig check` can tell before it connects."""
        yield from ()

    def findings(self) -> Iterator[Finding]:
        """What it can tell once connected, such as the firmware."""
        yield from ()
