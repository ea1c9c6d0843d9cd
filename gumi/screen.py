"""Draws the recorder's window.

From top to bottom, the window has a header, the camera views or the help, a message, a row of small
keys, each arm's state above its keys, and a row of command keys. Most bare numbers are font sizes
and distances in layout units, which `canvas` defines.
"""

from collections.abc import Mapping

import pygame
from pygame import FRect, Vector2

from showharness.gumi.camera_views import draw_views
from showharness.gumi.canvas import (
    ARM_COLOURS,
    BACKGROUND,
    FAINT,
    MARGIN,
    PANEL,
    TEXT,
    WARNING,
    Canvas,
)
from showharness.gumi.view import ArmPanel, CameraPanel, RecorderView
from showharness.gumi.widgets import KEY_GAP, KEY_HEIGHT, ScreenKeyboard, TextInput
from showharness.types import Picture

HEADER_HEIGHT = 50
LINE_HEIGHT = 24
MAX_ARM_PANEL_WIDTH = 854
TOOL_KEY_WIDTH = 136
TIMELINE_STEP_WIDTH = 4


def draw_recorder(
    view: RecorderView,
    pictures: Mapping[str, Picture],
    keyboard: ScreenKeyboard,
    text_input: TextInput | None,
) -> int:
    """Draw the whole window once and show it. Return the pictures' height in pixels, if shown."""
    canvas = Canvas()
    area = canvas.area
    # The rows are laid out from the bottom up, and the camera views get the space that is left.
    commands_row = FRect(area.x, area.bottom - KEY_HEIGHT, area.width, KEY_HEIGHT)
    arms_height = 2 * KEY_HEIGHT + KEY_GAP
    arms_area = FRect(area.x, commands_row.y - 2 * KEY_GAP - arms_height, area.width, arms_height)
    tools_row = FRect(area.x, arms_area.y - 2 * LINE_HEIGHT - 2, area.width, LINE_HEIGHT - 2)
    message_row = FRect(area.x, tools_row.y - LINE_HEIGHT - 2, area.width, LINE_HEIGHT)
    views_top = area.y + HEADER_HEIGHT
    views_area = FRect(area.x, views_top, area.width, message_row.y - 2 - views_top)

    _draw_header(canvas, view)
    picture_height = 0
    if view.help:
        _draw_help(canvas, view.help, views_area)
    else:
        titles = {name: panel.title for name, panel in view.cameras.items()}
        for name, frame in draw_views(canvas, pictures, views_area, titles).items():
            _draw_over_picture(canvas, view.cameras[name], frame)
            picture_height = round(frame.height * canvas.scale)
    if view.alert:
        position = views_area.centerx, views_area.y + 0.3 * views_area.height
        canvas.badge(view.alert, 20, BACKGROUND, WARNING, center=position)
    _draw_message(canvas, view, message_row)
    keyboard.clear_layout()
    _draw_tools(canvas, view, keyboard, tools_row)
    for arm, panel in zip(view.arms, _arm_panels(arms_area, len(view.arms)), strict=True):
        _draw_arm(canvas, arm, keyboard, panel)
    keyboard.draw(canvas, view.commands, commands_row)
    if text_input:
        text_input.draw(canvas, FRect(area.x, area.y - 4, area.width, HEADER_HEIGHT))
    pygame.display.flip()
    return picture_height


def _draw_header(canvas: Canvas, view: RecorderView) -> None:
    """Draw the task and its details on the left, and the mode and the counts on the right."""
    area = canvas.area
    right = area.right - 6
    for badge in view.badges:
        drawn = canvas.badge(badge.text, 16, BACKGROUND, badge.colour, topright=(right, area.y))
        right = drawn.left - 20
    canvas.text(view.task, 20, TEXT, right - area.x, topleft=area.topleft)
    y = area.y + 27
    right = canvas.text(view.counts, 14, TEXT, topright=(area.right, y)).left - MARGIN
    left = area.x
    for index, detail in enumerate(view.details):
        width = (right - left) / (len(view.details) - index)
        left = canvas.text(detail.text, 14, detail.colour, width, topleft=(left, y)).right + 20


def _draw_over_picture(canvas: Canvas, panel: CameraPanel, frame: FRect) -> None:
    size = Vector2(frame.size).elementwise()
    with canvas.clipped(frame):
        for line in panel.lines:
            points = [frame.topleft + Vector2(point) * size for point in line.points]
            canvas.line(points, line.colour, line.width)
        for label in panel.labels:
            centre = frame.topleft + Vector2(label.point) * size
            canvas.badge(label.text, 11, label.colour, BACKGROUND, center=centre)
    if panel.warning:
        canvas.badge(panel.warning, 13, BACKGROUND, WARNING, midtop=frame.move(0, 10).midtop)


def _draw_message(canvas: Canvas, view: RecorderView, row: FRect) -> None:
    right = row.right
    if view.hint:
        position = right - 6, row.centery
        right = canvas.badge(view.hint, 14, BACKGROUND, WARNING, midright=position).left
    message = view.message
    canvas.text(message.text, 15, message.colour, right - row.x - MARGIN, midleft=row.midleft)


def _draw_tools(canvas: Canvas, view: RecorderView, keyboard: ScreenKeyboard, row: FRect) -> None:
    """Draw the small keys on the left, and who chose each of the last steps on the right."""
    left = row.right - TIMELINE_STEP_WIDTH * len(view.timeline)
    for index, colour in enumerate(view.timeline):
        x = left + index * TIMELINE_STEP_WIDTH
        canvas.box(FRect(x, row.y + 3, TIMELINE_STEP_WIDTH - 1, row.height - 6), colour, radius=0)
    title = view.timeline_title
    left = canvas.text(title.text, 13, title.colour, midright=(left - 8, row.centery)).left
    if view.tools:
        width = min(TOOL_KEY_WIDTH * len(view.tools), left - row.x - MARGIN)
        keyboard.draw(canvas, view.tools, row.move_to(width=width))


def _arm_panels(area: FRect, arm_count: int) -> list[FRect]:
    """Return a rectangle for each arm's keys, side by side in the centre of `area`."""
    width = min(MAX_ARM_PANEL_WIDTH, (area.width + MARGIN) / arm_count - MARGIN)
    left = area.centerx - (arm_count * (width + MARGIN) - MARGIN) / 2
    return [
        FRect(left + arm * (width + MARGIN), area.y, width, area.height) for arm in range(arm_count)
    ]


def _draw_arm(canvas: Canvas, arm: ArmPanel, keyboard: ScreenKeyboard, panel: FRect) -> None:
    """Draw an arm's state, and below it six columns of two opposite moves and the gripper."""
    y = panel.y - LINE_HEIGHT / 2
    right = canvas.text(arm.state.text, 13, arm.state.colour, midleft=(panel.x, y)).right
    if force := arm.force:
        position = right + MARGIN, y
        right = canvas.badge(force.text, 13, BACKGROUND, force.colour, midleft=position).right
    canvas.text(arm.recent_units, 12, FAINT, panel.right - right - 20, midright=(panel.right, y))

    *move_keys, gripper_key = arm.keys
    column_width = (panel.width + KEY_GAP) / 7
    for row in range(2):
        top = panel.y + row * (KEY_HEIGHT + KEY_GAP)
        row_rect = FRect(panel.x, top, 6 * column_width - KEY_GAP, KEY_HEIGHT)
        keyboard.draw(canvas, move_keys[row::2], row_rect)
    gripper_rect = FRect(panel.x + 6 * column_width, panel.y, column_width - KEY_GAP, panel.height)
    keyboard.draw(canvas, [gripper_key], gripper_rect)


def _draw_help(canvas: Canvas, lines: list[tuple[str, str]], area: FRect) -> None:
    """Draw the help in two columns."""
    canvas.box(area, PANEL)
    rows = (len(lines) + 1) // 2
    for index, (key, text) in enumerate(lines):
        column, row = divmod(index, rows)
        x = area.x + 100 + column * area.width / 2
        y = area.y + (row + 1) * area.height / (rows + 1)
        canvas.text(key, 14, ARM_COLOURS[0], midright=(x, y))
        canvas.text(text, 14, TEXT, area.width / 2 - 120, midleft=(x + 14, y))
