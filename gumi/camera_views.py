"""Draws the cameras' pictures with an arrow for each key, and describes the arms in words."""

from collections.abc import Mapping, Sequence

from pygame import FRect, Vector2

from showharness.gumi.canvas import (
    ARM_COLOURS,
    BACKGROUND,
    GREEN,
    MARGIN,
    RED,
    TEXT,
    WARNING,
    Canvas,
)
from showharness.gumi.keys import KeyMap
from showharness.gumi.status import KeyArrow
from showharness.interpreters.arms import Force
from showharness.types import ArmState, Picture
from showharness.units import Unit

# Distances from the tool point (the point between the fingertips), in the canvas's layout units.
ARROW_START = 16
ARROW_END = 46
ARROW_LABEL = 58
VERTICAL_ARROW_OFFSET = 86
"""The up and down arrows are drawn this far to one side.

Otherwise they would cover the forward and back arrows.
"""


def draw_views(canvas: Canvas, images: Mapping[str, Picture], area: FRect) -> dict[str, FRect]:
    """Draw the pictures side by side, as large as possible, and return their rectangles."""
    aspects = {name: picture.shape[1] / picture.shape[0] for name, picture in images.items()}
    gaps = MARGIN * (len(images) - 1)
    height = min(area.height, (area.width - gaps) / sum(aspects.values()))
    total_width = height * sum(aspects.values()) + gaps
    left = area.centerx - total_width / 2
    frames = {}
    for name, picture in images.items():
        frame = FRect(left, area.centery - height / 2, height * aspects[name], height)
        canvas.picture(picture, frame)
        canvas.badge(name, 14, TEXT, BACKGROUND, topleft=(frame.x + 12, frame.y + 10))
        frames[name] = frame
        left = frame.right + MARGIN
    return frames


def draw_arrows(
    canvas: Canvas, arrows: Sequence[KeyArrow], frames: Mapping[str, FRect], keys: KeyMap
) -> None:
    """Draw each arrow around the tool point, with the name of its key.

    Args:
        frames: The rectangle of each camera's picture, from `draw_views`.
    """
    for arrow in arrows:
        frame = frames[arrow.camera]
        frame_size = Vector2(frame.size).elementwise()
        direction = ((Vector2(arrow.end) - arrow.start) * frame_size).normalize()
        tool_point = frame.topleft + Vector2(arrow.start) * frame_size
        # Near an edge, move the centre inwards so that all arrows stay inside the picture. The 24
        # leaves room for the labels.
        inner_frame = frame.inflate(-2 * VERTICAL_ARROW_OFFSET - 24, -2 * ARROW_LABEL - 24)
        centre = Vector2(FRect(tool_point, (0, 0)).clamp(inner_frame).center)

        if arrow.key.unit in (Unit.MV_UP, Unit.MV_DOWN):
            centre.x += VERTICAL_ARROW_OFFSET if arrow.key.arm else -VERTICAL_ARROW_OFFSET
            colour = GREEN
            # These two arrows cannot hide the tool, so they start almost at the same point.
            start, end, label = 3, ARROW_END - ARROW_START, ARROW_LABEL - ARROW_START
        else:
            colour = ARM_COLOURS[arrow.key.arm]
            start, end, label = ARROW_START, ARROW_END, ARROW_LABEL
        canvas.arrow(centre + start * direction, centre + end * direction, colour)
        canvas.badge(keys[arrow.key], 12, colour, BACKGROUND, center=centre + label * direction)


def describe_force(force: Force | None, limit_newtons: float) -> tuple[str, str]:
    """Return the force in words, and a colour for the text.

    The colour is green below two thirds of the limit, red at or above the limit, and orange
    between.
    """
    if force is None:
        return "No force is reported", WARNING
    fraction = force.newtons / limit_newtons
    if fraction < 2 / 3:
        colour = GREEN
    elif fraction < 1:
        colour = WARNING
    else:
        colour = RED
    origin = "measured" if force.measured else "estimated"
    return f"Force {force.newtons:.0f} of {limit_newtons:g} N, {origin}", colour


def describe_arm(arm: ArmState) -> str:
    """Return the tool's height and the gripper's state, in words."""
    if arm.holding:
        gripper = "holding"
    elif arm.gripper_closed:
        gripper = "closed"
    else:
        gripper = "open"
    height_cm = 100 * arm.pose[2]
    width_mm = 1000 * arm.gripper_width
    return f"Height {height_cm:.1f} cm, gripper {gripper} ({width_mm:.0f} mm)"
