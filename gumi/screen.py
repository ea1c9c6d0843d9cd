"""Draws the recorder's window.

From top to bottom, the window has a header, the camera views or the help, a message, each arm's
state above its keys, and a row of command keys. Most bare numbers are font sizes and distances in
layout units, which `canvas` defines.
"""

import math

import pygame
from pygame import FRect

from showharness.gumi.camera_views import describe_arm, describe_force, draw_arrows, draw_views
from showharness.gumi.canvas import (
    ARM_COLOURS,
    BACKGROUND,
    FAINT,
    GREEN,
    MARGIN,
    PANEL,
    RED,
    TEXT,
    WARNING,
    Canvas,
)
from showharness.gumi.keys import DEFAULT_ACTION_KEYS, STEP_SCALES, ActionKey, KeyCommand, KeyMap
from showharness.gumi.status import RecorderStatus
from showharness.gumi.widgets import KEY_GAP, KEY_HEIGHT, ScreenKey, ScreenKeyboard, TextInput
from showharness.units import Unit

COMMAND_HELP = {
    KeyCommand.SAVE: "Record DONE and save. With Shift, save as failed",
    KeyCommand.UNDO: "Remove the last step and move back. After a discard, bring the episode back",
    KeyCommand.DISCARD: "Put the episode in the bin",
    KeyCommand.FREE: "Turn recording off, to drive freely, or back on",
    KeyCommand.HOME: "Go to the home pose, without recording. Any action key stops it",
    KeyCommand.POLICY: "Pause the policy, or give it control again. Any action key takes over",
    KeyCommand.FINE: "Half steps",
    KeyCommand.NORMAL: "Whole steps",
    KeyCommand.COARSE: "Double steps",
    KeyCommand.TASK: "Type the task. During an episode, it applies from the next episode",
    KeyCommand.SUBTASK: "Type the subtask, which applies from the next step",
    KeyCommand.PREVIOUS_TASK: "The previous task in the --tasks file",
    KeyCommand.NEXT_TASK: "The next task in the --tasks file",
    KeyCommand.STOP: "Stop the arm at once. This does not replace the emergency stop",
    KeyCommand.RECOVER: "Continue after a stop or a fault, or keep what a crash left. With Shift, "
    "accept a moved camera",
    KeyCommand.QUIT: "Quit. An episode under way is saved as failed",
}
GENERAL_HELP = (
    "The first step starts an episode. A held key repeats. Keys for both arms at once make one "
    "step. In simulation, green arrows are up and down."
)
COMMAND_LABELS = {
    KeyCommand.FREE: "free drive",
    KeyCommand.PREVIOUS_TASK: "prev. task",
    KeyCommand.HELP: "help, or ?",
}
"""The text on a command's key, where that is not the command's name."""
HEADER_HEIGHT = 50
LINE_HEIGHT = 24
MAX_ARM_PANEL_WIDTH = 854
RECENT_UNITS_SHOWN = 8


def draw_recorder(
    status: RecorderStatus,
    keys: KeyMap,
    keyboard: ScreenKeyboard,
    text_input: TextInput | None,
    show_help: bool,
) -> None:
    """Draw the whole window once, and show it."""
    canvas = Canvas()
    area = canvas.area
    # The rows are laid out from the bottom up, and the camera views get the space that is left.
    commands_row = FRect(area.x, area.bottom - KEY_HEIGHT, area.width, KEY_HEIGHT)
    arms_height = 2 * KEY_HEIGHT + KEY_GAP
    arms_area = FRect(area.x, commands_row.y - 2 * KEY_GAP - arms_height, area.width, arms_height)
    message_row = FRect(area.x, arms_area.y - 2 * LINE_HEIGHT - KEY_GAP, area.width, LINE_HEIGHT)
    views_top = area.y + HEADER_HEIGHT
    views_area = FRect(area.x, views_top, area.width, message_row.y - KEY_GAP - views_top)

    _draw_header(canvas, status)
    if show_help:
        _draw_help(canvas, keys, views_area)
    else:
        _draw_cameras(canvas, status, keys, views_area)
    _draw_message(canvas, status, keys, message_row)
    keyboard.clear_layout()
    for arm, panel in enumerate(_arm_panels(arms_area, len(status.observation.arm_states))):
        _draw_arm_state(canvas, status, arm, panel)
        _draw_arm_keys(canvas, status, keys, keyboard, arm, panel)
    keyboard.draw(canvas, _command_keys(status, keys), commands_row)
    if text_input:
        text_input.draw(canvas, FRect(area.topleft, (area.width, HEADER_HEIGHT - 8)))
    pygame.display.flip()


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _draw_header(canvas: Canvas, status: RecorderStatus) -> None:
    """Draw the task and the subtask on the left, and the mode and the counts on the right."""
    area = canvas.area
    mode, colour = _mode_and_colour(status)
    canvas.badge(mode, 16, BACKGROUND, colour, topright=(area.right - 6, area.y))
    step_size = status.step_size
    counts = (
        f"{_count(status.steps, 'step')}   |   {_count(status.episodes, 'episode')} saved   |   "
        f"step {100 * step_size.metres:g} cm, {math.degrees(step_size.radians):.3g}°"
    )
    counts_left = canvas.text(counts, 14, TEXT, topright=(area.right, area.y + 27)).left

    observation = status.observation
    number = f"{status.task_number}/{status.task_count}  " if status.task_number else ""
    canvas.text(number + observation.task, 20, TEXT, area.width - 230, topleft=area.topleft)
    subtask = f"Now: {observation.subtask}" if observation.subtask else ""
    canvas.text(subtask, 14, FAINT, counts_left - area.x - MARGIN, topleft=(area.x, area.y + 27))


def _mode_and_colour(status: RecorderStatus) -> tuple[str, str]:
    if status.fault:
        return "STOPPED", RED
    if status.driver == "policy":
        return "POLICY DRIVING", ARM_COLOURS[0]
    if status.driver == "home":
        return "GOING HOME", ARM_COLOURS[0]
    if status.free_drive:
        return "NOT RECORDING", WARNING
    if status.steps:
        return "RECORDING", RED
    return "READY", GREEN


def _draw_cameras(canvas: Canvas, status: RecorderStatus, keys: KeyMap, area: FRect) -> None:
    """Draw each camera's picture, with a warning if the camera differs from the calibration."""
    images = dict(status.observation.images)
    # The calibration's pictures were taken at the home pose, so only at that pose can they be drawn
    # over the live pictures.
    if status.at_home:
        images |= {drift.camera: drift.overlay for drift in status.drifts}
    frames = draw_views(canvas, images, area)
    draw_arrows(canvas, status.arrows, frames, keys)
    for drift in status.drifts:
        warning = f"It {drift.problem}"
        if not drift.swapped:
            warning += f". Shift+{keys[KeyCommand.RECOVER]} accepts that"
        position = frames[drift.camera].move(0, -10).midbottom
        canvas.badge(warning, 13, BACKGROUND, WARNING, midbottom=position)


def _draw_message(canvas: Canvas, status: RecorderStatus, keys: KeyMap, row: FRect) -> None:
    """Draw the fault or the message. To the right, name the recover key if it is needed."""
    recover_key = keys[KeyCommand.RECOVER]
    hint = ""
    if status.fault:
        hint = f"{recover_key} recovers"
    elif status.unfinished:
        hint = (
            f"A crash left {status.unfinished} episode(s) unfinished. "
            f"Press {recover_key} to keep them."
        )
    right = row.right
    if hint:
        right = canvas.badge(hint, 14, BACKGROUND, WARNING, midright=(right - 6, row.centery)).left
    text = status.fault or status.message.text
    colour = WARNING if status.fault or status.message.is_warning else TEXT
    canvas.text(text, 15, colour, right - row.x - MARGIN, midleft=row.midleft)


def _arm_panels(area: FRect, arm_count: int) -> list[FRect]:
    """Return a rectangle for each arm's keys, side by side in the centre of `area`."""
    width = min(MAX_ARM_PANEL_WIDTH, (area.width + MARGIN) / arm_count - MARGIN)
    left = area.centerx - (arm_count * (width + MARGIN) - MARGIN) / 2
    return [
        FRect(left + arm * (width + MARGIN), area.y, width, area.height) for arm in range(arm_count)
    ]


def _draw_arm_state(canvas: Canvas, status: RecorderStatus, arm: int, panel: FRect) -> None:
    """Draw one arm's height, gripper, force and latest moves on the line above its panel."""
    y = panel.y - LINE_HEIGHT / 2 - 2
    state = describe_arm(status.observation.arm_states[arm])
    right = canvas.text(state, 13, ARM_COLOURS[arm], midleft=(panel.x, y)).right
    if status.max_force is not None:
        force, colour = describe_force(status.forces[arm], status.max_force)
        right = canvas.badge(force, 13, BACKGROUND, colour, midleft=(right + MARGIN, y)).right
    recent_moves = status.observation.past[-RECENT_UNITS_SHOWN:]
    if recent_moves:
        units = "  ".join(move.executed[arm] for move in reversed(recent_moves))
        free_width = panel.right - right - 20
        canvas.text(f"Newest first: {units}", 12, FAINT, free_width, midright=(panel.right, y))


def _draw_arm_keys(
    canvas: Canvas,
    status: RecorderStatus,
    keys: KeyMap,
    keyboard: ScreenKeyboard,
    arm: int,
    panel: FRect,
) -> None:
    """Draw one arm's keys: six columns of two opposite moves, and a seventh for the gripper."""
    colour = ARM_COLOURS[arm]
    move_keys = [
        ScreenKey(keys[ActionKey(arm, unit)], unit.removeprefix("RT_"), colour)
        for unit in DEFAULT_ACTION_KEYS
        if unit is not Unit.GRASP
    ]
    column_width = (panel.width + KEY_GAP) / 7
    for row in range(2):
        top = panel.y + row * (KEY_HEIGHT + KEY_GAP)
        row_rect = FRect(panel.x, top, 6 * column_width - KEY_GAP, KEY_HEIGHT)
        keyboard.draw(canvas, move_keys[row::2], row_rect)

    label = Unit.RELEASE if status.observation.arm_states[arm].gripper_closed else Unit.GRASP
    gripper_key = ScreenKey(keys[ActionKey(arm, Unit.GRASP)], label, colour)
    gripper_rect = FRect(panel.x + 6 * column_width, panel.y, column_width - KEY_GAP, panel.height)
    keyboard.draw(canvas, [gripper_key], gripper_rect)


def _command_keys(status: RecorderStatus, keys: KeyMap) -> list[ScreenKey]:
    """Return the keys of the bottom row. Commands that would do nothing are left out."""
    hidden = set()
    if not status.has_policy:
        hidden.add(KeyCommand.POLICY)
    if not status.task_count:
        hidden |= {KeyCommand.PREVIOUS_TASK, KeyCommand.NEXT_TASK}
    if not (status.unfinished or status.fault):
        hidden.add(KeyCommand.RECOVER)

    active = {command for command, scale in STEP_SCALES.items() if scale == status.scale}
    if status.free_drive:
        active.add(KeyCommand.FREE)
    if status.driver == "policy":
        active.add(KeyCommand.POLICY)

    row = []
    for command in KeyCommand:
        if command not in hidden:
            label = COMMAND_LABELS.get(command, command.replace("_", " "))
            row.append(ScreenKey(keys[command], label, active=command in active))
    row.insert(1, ScreenKey(keys[KeyCommand.SAVE], "save as failed", with_shift=True))
    has_swap = any(drift.swapped for drift in status.drifts)
    if status.drifts and not status.fault and not has_swap:
        # The position -2 is before the keys for help and quit.
        row.insert(-2, ScreenKey(keys[KeyCommand.RECOVER], "accept", WARNING, with_shift=True))
    return row


def _draw_help(canvas: Canvas, keys: KeyMap, area: FRect) -> None:
    canvas.box(area, PANEL)
    canvas.text(GENERAL_HELP, 15, TEXT, center=(area.centerx, area.y + LINE_HEIGHT))
    x = area.centerx - 300
    for line, (command, text) in enumerate(COMMAND_HELP.items()):
        y = area.y + (line + 2.5) * LINE_HEIGHT
        canvas.text(keys[command], 15, ARM_COLOURS[0], midright=(x, y))
        canvas.text(text, 15, TEXT, midleft=(x + 20, y))
