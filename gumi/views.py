"""The cameras' pictures, labelled, with arrows for where the keys go."""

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
from showharness.gumi.status import Arrow
from showharness.interpreters.arms import Force
from showharness.types import ArmState, Picture
from showharness.units import Unit

NEAR, FAR, LABEL = 16, 46, 58
"""How far from the tool point an arrow starts, ends and has its key."""
ASIDE = 86
"""Up and down stand to one side, as in a picture they lie on forward and back."""


def draw_views(canvas: Canvas, images: Mapping[str, Picture], area: FRect) -> dict[str, FRect]:
    """Side by side at one height, as large as fits. Returns where each is."""
    aspects = {name: picture.shape[1] / picture.shape[0] for name, picture in images.items()}
    gaps = MARGIN * (len(images) - 1)
    height = min(area.height, (area.width - gaps) / sum(aspects.values()))
    x, frames = area.centerx - (height * sum(aspects.values()) + gaps) / 2, {}
    for name, picture in images.items():
        frames[name] = frame = FRect(x, area.centery - height / 2, height * aspects[name], height)
        canvas.picture(picture, frame)
        canvas.tag(name, 14, TEXT, BACKGROUND, topleft=(frame.x + 12, frame.y + 10))
        x = frame.right + MARGIN
    return frames


def draw_arrows(
    canvas: Canvas, arrows: Sequence[Arrow], frames: Mapping[str, FRect], keys: KeyMap
) -> None:
    for arrow in arrows:
        frame, (arm, unit) = frames[arrow.camera], (arrow.key.arm, arrow.key.unit)
        size = Vector2(frame.size).elementwise()
        way = ((Vector2(arrow.end) - arrow.start) * size).normalize()
        tool = FRect((0, 0), (0, 0)).move_to(center=frame.topleft + Vector2(arrow.start) * size)
        centre = Vector2(tool.clamp(frame.inflate(-2 * ASIDE - 24, -2 * LABEL - 24)).center)
        colour, near, far, label = ARM_COLOURS[arm], NEAR, FAR, LABEL
        if unit in (Unit.MV_UP, Unit.MV_DOWN):
            centre.x += ASIDE if arm else -ASIDE
            colour, near, far, label = GREEN, 3, FAR - NEAR, LABEL - NEAR
        canvas.arrow(centre + near * way, centre + far * way, colour)
        canvas.tag(keys[arrow.key], 12, colour, BACKGROUND, center=centre + label * way)


def describe_force(force: Force | None, limit: float) -> tuple[str, str]:
    """The words, and a colour that warns from two thirds of the limit."""
    if force is None:
        return "No force is reported", WARNING
    how, share = "measured" if force.measured else "estimated", force.newtons / limit
    colour = GREEN if share < 2 / 3 else WARNING if share < 1 else RED
    return f"Force {force.newtons:.0f} of {limit:g} N, {how}", colour


def describe(arm: ArmState) -> str:
    gripper = "holding" if arm.holding else "closed" if arm.gripper_closed else "open"
    return (
        f"Height {100 * arm.pose[2]:.1f} cm, gripper {gripper} ({1000 * arm.gripper_width:.0f} mm)"
    )
