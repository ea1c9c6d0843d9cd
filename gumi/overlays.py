"""The lines and labels that the window and the page draw over a camera's picture."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pygame import Vector2

from showharness.gumi.aiming import KeyArrow, LandingMark, PicturePoint
from showharness.gumi.canvas import ARM_COLOURS, GREEN
from showharness.gumi.keys import ActionKey
from showharness.units import Unit

# The sizes are fractions of the picture's height.
ARROW_START, ARROW_END, ARROW_LABEL = 0.012, 0.055, 0.085
ARROW_HEAD = 0.016
ARROWS_FROM_EDGE = 0.12
"""The arrows stand in a corner, where they hide little of the table."""
VERTICAL_ARROWS_OFFSET = 0.145
"""The up and down arrows stand beside the others, or they would cover forward and back."""


@dataclass(frozen=True)
class OverlayLine:
    """A line through several points."""

    points: tuple[PicturePoint, ...]
    colour: str
    width: int = 2
    """In pixels, at the default size of the window."""


@dataclass(frozen=True)
class OverlayLabel:
    """A short text with its centre at a point."""

    point: PicturePoint
    text: str
    colour: str


def mark_lines(mark: LandingMark) -> Iterator[OverlayLine]:
    """Yield the plumb line, the ring and the fingers of a landing mark."""
    colour = ARM_COLOURS[mark.arm]
    yield OverlayLine((mark.tool, mark.centre), colour, width=1)
    yield OverlayLine((*mark.ring, mark.ring[0]), colour)
    for finger in mark.fingers:
        yield OverlayLine(finger, colour, width=3)


def arrow_overlay(
    arrow: KeyArrow, aspect: float, key_cap: Callable[[ActionKey], str]
) -> tuple[OverlayLine, OverlayLabel]:
    """Return an arrow and its key's name. `aspect` is the picture's width over its height."""
    (start_x, start_y), (end_x, end_y) = arrow.start, arrow.end
    forward = Vector2(aspect * (end_x - start_x), end_y - start_y).normalize()
    is_vertical = arrow.key.unit in (Unit.MV_UP, Unit.MV_DOWN)
    from_side = ARROWS_FROM_EDGE + is_vertical * VERTICAL_ARROWS_OFFSET
    # A wrist camera has the fingers at its top. Other cameras have the table at their bottom.
    y = 1 - ARROWS_FROM_EDGE if arrow.camera.startswith("wrist") else ARROWS_FROM_EDGE
    centre = Vector2(aspect - from_side if arrow.key.arm else from_side, y)

    def point(along: float, across: float = 0) -> PicturePoint:
        position = centre + along * forward + across * forward.rotate(90)
        return position.x / aspect, position.y

    tip, base, half = point(ARROW_END), ARROW_END - ARROW_HEAD, 0.7 * ARROW_HEAD
    colour = GREEN if is_vertical else ARM_COLOURS[arrow.key.arm]
    line = OverlayLine(
        (point(ARROW_START), tip, point(base, half), tip, point(base, -half)), colour
    )
    return line, OverlayLabel(point(ARROW_LABEL), key_cap(arrow.key), colour)
