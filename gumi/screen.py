"""What the recorder's window shows."""

import math

import pygame
from pygame import FRect

from showharness.gumi import canvas as style
from showharness.gumi.canvas import ARM_COLOURS, FAINT, MARGIN, TEXT, WARNING, Canvas
from showharness.gumi.keys import STEERING, Command, KeyMap, Steer
from showharness.gumi.status import Status
from showharness.gumi.views import describe, describe_force, draw_arrows, draw_views
from showharness.gumi.widgets import GAP, KEY_HEIGHT, Key, Keyboard, TextLine
from showharness.units import Unit

SCALES = {Command.FINE: 0.5, Command.NORMAL: 1.0, Command.COARSE: 2.0}
HELP = {
    Command.SAVE: "Record DONE and save. With Shift, save as failed",
    Command.UNDO: "Take the last step out and move back. After a discard, bring the episode back",
    Command.DISCARD: "Put the episode in the bin",
    Command.FREE: "Drive without recording, and back",
    Command.HOME: "Go home, off the record. Any action key stops it",
    Command.POLICY: "Pause the policy, or hand back to it. Any action key takes over",
    Command.FINE: "Half steps",
    Command.NORMAL: "Whole steps",
    Command.COARSE: "Double steps",
    Command.TASK: "Type the task. During an episode, it holds from the next one",
    Command.SUBTASK: "Type the subtask, which holds from the next step",
    Command.PREVIOUS_TASK: "The task before, in the file of --tasks",
    Command.NEXT_TASK: "The task after",
    Command.STOP: "Stop the arm at once. It is no substitute for the emergency stop",
    Command.RECOVER: "Go on after a stop or a fault, or keep what a crash left. With Shift, "
    "accept a moved camera",
    Command.QUIT: "Quit. An episode under way is saved as failed",
}
STEERING_HELP = (
    "The first step starts an episode. A held key repeats. Keys for both arms at once make one "
    "step. In simulation, green arrows are up and down."
)
HEADER, LINE = 50, 24
ARM_WIDTH = 610


def draw(
    status: Status, keys: KeyMap, keyboard: Keyboard, line: TextLine | None, help: bool
) -> None:
    canvas = Canvas()
    area = canvas.area
    commands = FRect(area.x, area.bottom - KEY_HEIGHT, area.width, KEY_HEIGHT)
    arms = FRect(area.x, commands.y - 2 * KEY_HEIGHT - 3 * GAP, area.width, 2 * KEY_HEIGHT + GAP)
    message = FRect(area.x, arms.y - 2 * LINE - GAP, area.width, LINE)
    views = FRect(area.x, area.y + HEADER, area.width, message.y - area.y - HEADER - GAP)
    _header(canvas, status)
    if help:
        _help(canvas, keys, views)
    else:
        overlays = {d.camera: d.overlay for d in status.drifts if status.at_home}
        frames = draw_views(canvas, {**status.seen.images, **overlays}, views)
        draw_arrows(canvas, status.arrows, frames, keys)
        for drift in status.drifts:
            place = frames[drift.camera].move(0, -10).midbottom
            accept = "" if drift.swapped else f". Shift+{keys[Command.RECOVER]} accepts that"
            canvas.tag(
                f"It {drift.problem}{accept}", 13, style.BACKGROUND, WARNING, midbottom=place
            )
    _message(canvas, status, keys, message)
    keyboard.forget_places()
    _arms(canvas, status, keys, keyboard, arms)
    keyboard.draw(canvas, _commands(status, keys), commands)
    if line:
        line.draw(canvas, FRect(area.topleft, (area.width, HEADER - 8)))
    pygame.display.flip()


def _header(canvas: Canvas, status: Status) -> None:
    area, seen, size = canvas.area, status.seen, status.step_size
    mode, colour = _mode(status)
    canvas.tag(mode, 16, style.BACKGROUND, colour, topright=(area.right - 6, area.y))
    counts = (
        f"{status.steps} steps   |   {status.episodes} episodes saved   |   "
        f"step {100 * size.metres:g} cm, {math.degrees(size.radians):.3g}°"
    )
    end = canvas.text(counts, 14, TEXT, topright=(area.right, area.y + 27)).left
    number = f"{status.task_number}/{status.task_count}  " if status.task_number else ""
    canvas.text(number + seen.task, 20, TEXT, area.width - 230, topleft=area.topleft)
    subtask = f"Now: {seen.subtask}" if seen.subtask else ""
    canvas.text(subtask, 14, FAINT, end - area.x - MARGIN, topleft=(area.x, area.y + 27))


def _mode(status: Status) -> tuple[str, str]:
    if status.fault:
        return "STOPPED", style.RED
    if status.driver != "operator":
        return "POLICY DRIVING" if status.driver == "policy" else "GOING HOME", ARM_COLOURS[0]
    if status.free:
        return "NOT RECORDING", WARNING
    return ("RECORDING", style.RED) if status.steps else ("READY", style.GREEN)


def _message(canvas: Canvas, status: Status, keys: KeyMap, row: FRect) -> None:
    end = row.right
    if status.fault:
        mend = f"{keys[Command.RECOVER]} recovers"
        end = canvas.tag(mend, 14, style.BACKGROUND, WARNING, midright=(end - 6, row.centery)).left
        canvas.text(status.fault, 15, WARNING, end - row.x - MARGIN, midleft=row.midleft)
        return
    if status.unfinished:
        offer = (
            f"A crash left {status.unfinished} episode(s) unfinished. "
            f"Press {keys[Command.RECOVER]} to keep them."
        )
        end = canvas.tag(offer, 14, style.BACKGROUND, WARNING, midright=(end - 6, row.centery)).left
    colour = WARNING if status.message.is_warning else TEXT
    canvas.text(status.message.text, 15, colour, end - row.x - MARGIN, midleft=row.midleft)


def _arms(canvas: Canvas, status: Status, keys: KeyMap, keyboard: Keyboard, area: FRect) -> None:
    """Each arm's state and last units, over its keys. Opposite keys share a column."""
    states = status.seen.arm_states
    width = min(1.4 * ARM_WIDTH, (area.width + MARGIN) / len(states) - MARGIN)
    left = area.centerx - (len(states) * (width + MARGIN) - MARGIN) / 2
    for arm, state in enumerate(states):
        x, colour = left + arm * (width + MARGIN), ARM_COLOURS[arm]
        y = area.y - LINE / 2 - 2
        used = canvas.text(describe(state), 13, colour, midleft=(x, y)).width
        if status.max_force is not None:
            words, alarm = describe_force(status.forces[arm], status.max_force)
            place = canvas.tag(words, 13, style.BACKGROUND, alarm, midleft=(x + used + MARGIN, y))
            used = place.right - x
        recent = "  ".join(move.executed[arm] for move in status.seen.past[:-9:-1])
        canvas.text(
            recent and f"Last: {recent}", 12, FAINT, width - used - 20, midright=(x + width, y)
        )
        *moves, grip = (
            Key(keys[Steer(arm, unit)], unit.removeprefix("RT_"), colour) for unit in STEERING
        )
        column = (width + GAP) / 7
        for row in range(2):
            place = FRect(x, area.y + row * (KEY_HEIGHT + GAP), 6 * column - GAP, KEY_HEIGHT)
            keyboard.draw(canvas, moves[row::2], place)
        grip = Key(grip.name, Unit.RELEASE if state.gripper_closed else Unit.GRASP, colour)
        keyboard.draw(canvas, [grip], FRect(x + 6 * column, area.y, column - GAP, area.height))


def _commands(status: Status, keys: KeyMap) -> list[Key]:
    hidden = {
        Command.POLICY: not status.has_policy,
        Command.PREVIOUS_TASK: not status.task_count,
        Command.NEXT_TASK: not status.task_count,
        Command.RECOVER: not (status.unfinished or status.fault),
    }
    on = {Command.FREE: status.free, Command.POLICY: status.driver == "policy"}
    on |= {command: scale == status.scale for command, scale in SCALES.items()}
    labels = {
        Command.FREE: "free drive",
        Command.PREVIOUS_TASK: "prev. task",
        Command.HELP: "help, or ?",
    }
    shown = [
        Key(keys[c], labels.get(c, c.replace("_", " ")), on=on.get(c, False))
        for c in Command
        if not hidden.get(c)
    ]
    shown.insert(1, Key(keys[Command.SAVE], "save as failed", shifted=True))
    if status.drifts and not (status.fault or any(drift.swapped for drift in status.drifts)):
        shown.insert(-2, Key(keys[Command.RECOVER], "accept", WARNING, shifted=True))
    return shown


def _help(canvas: Canvas, keys: KeyMap, area: FRect) -> None:
    canvas.box(area, style.PANEL)
    canvas.text(STEERING_HELP, 15, TEXT, center=(area.centerx, area.y + LINE))
    for i, (command, text) in enumerate(HELP.items()):
        x, y = area.centerx - 300, area.y + (i + 2.5) * LINE
        canvas.text(keys[command], 15, ARM_COLOURS[0], midright=(x, y))
        canvas.text(text, 15, TEXT, midleft=(x + 20, y))
