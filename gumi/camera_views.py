"""Draws the cameras' pictures, and describes the arms in words."""

from collections.abc import Mapping

from pygame import FRect

from showharness.gumi.canvas import BACKGROUND, GREEN, MARGIN, RED, TEXT, WARNING, Canvas
from showharness.interpreters.arms import Force
from showharness.types import ArmState, Picture


def draw_views(
    canvas: Canvas,
    images: Mapping[str, Picture],
    area: FRect,
    titles: Mapping[str, str] | None = None,
) -> dict[str, FRect]:
    """Draw the pictures side by side, as large as possible, and return their rectangles.

    By default, a picture's title is its camera's name.
    """
    aspects = {name: picture.shape[1] / picture.shape[0] for name, picture in images.items()}
    gaps = MARGIN * (len(images) - 1)
    height = min(area.height, (area.width - gaps) / sum(aspects.values()))
    total_width = height * sum(aspects.values()) + gaps
    left = area.centerx - total_width / 2
    frames = {}
    for name, picture in images.items():
        frame = FRect(left, area.centery - height / 2, height * aspects[name], height)
        canvas.picture(picture, frame)
        title = titles[name] if titles else name
        canvas.badge(title, 13, TEXT, BACKGROUND, midbottom=frame.move(0, -6).midbottom)
        frames[name] = frame
        left = frame.right + MARGIN
    return frames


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
