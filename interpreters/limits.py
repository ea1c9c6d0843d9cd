"""Where a tool point may go."""

from dataclasses import dataclass

from showharness.interpreters.arms import Refusal, Vector


@dataclass(frozen=True)
class Workspace:
    """A box in the rig's frame, in metres."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low must be below high on every axis")

    def check(self, start: Vector, target: Vector) -> Refusal | None:
        """Refuse a target outside the box, unless it is no further out than `start`.

        Contact can leave an arm a hair outside, and it must be able to leave again.
        """
        for axis, was, to, low, high in zip("xyz", start, target, self.low, self.high, strict=True):
            if not min(low, was) - 1e-9 <= to <= max(high, was) + 1e-9:
                return Refusal(
                    f"{axis} = {to:.3f} m is outside the workspace ({low:g} to {high:g} m)"
                )
        return None
