"""The window of `showharness data view`, which plays and edits a dataset's episodes.

The bare numbers in the drawing code are font sizes and distances in layout units, which `canvas`
defines.
"""

import time
from collections.abc import Callable

import pygame
from pygame import FRect

from showharness.data.episodes import Episode
from showharness.data.video import FPS
from showharness.errors import ShowHarnessError, one_line
from showharness.gumi.camera_views import describe_arm, draw_views
from showharness.gumi.canvas import (
    ARM_COLOURS,
    BACKGROUND,
    FAINT,
    GREEN,
    PANEL,
    RED,
    TEXT,
    WARNING,
    Canvas,
)
from showharness.gumi.dataset_editor import DatasetEditor
from showharness.gumi.display import SHORTCUT_MODIFIERS, open_display, open_window, wait_for_events
from showharness.gumi.keys import scancode
from showharness.gumi.message import StatusMessage
from showharness.gumi.widgets import KEY_HEIGHT, ScreenKey, ScreenKeyboard, TextInput

REPEAT_DELAY_S = 0.35
"""The Left or Right key starts to repeat when it has been held for this long."""
REPEAT_INTERVAL_S = 0.05
"""The time between two repeats of the Left or Right key."""


def view_episode(episode: Episode, editable: bool) -> None:
    """Show an episode in the viewer, until the user closes the window."""
    with open_display(otherwise="give --video or --sheet"):
        ViewerWindow(DatasetEditor(episode, editable)).run()


class ViewerWindow:
    """The viewer's event loop. It turns keys and clicks into calls of a `DatasetEditor`."""

    def __init__(self, editor: DatasetEditor) -> None:
        self._editor = editor
        self._keyboard = ScreenKeyboard()
        self._text_input: TextInput | None = None
        self._playing = False
        self._should_quit = False
        self._next_step_at = 0.0
        """When playback or a held key shows the next step, by `time.monotonic`."""
        self._timeline_pixels = FRect()
        """Where the timeline was last drawn, in pixels. A click on it goes to a step."""
        self._key_handlers: dict[ScreenKey, Callable[[], None]] = {
            ScreenKey("Left", "step back"): lambda: editor.seek(editor.step_index - 1),
            ScreenKey("Right", "step on"): lambda: editor.seek(editor.step_index + 1),
            ScreenKey("Space", "play"): self._toggle_playing,
            ScreenKey("Up", "episode back"): lambda: editor.change_episode(-1),
            ScreenKey("Down", "episode on"): lambda: editor.change_episode(1),
            ScreenKey("F2", "relabel task"): self._open_task_input,
            ScreenKey("F3", "set subtask"): self._open_subtask_input,
            ScreenKey("O", "flip outcome"): editor.toggle_outcome,
            ScreenKey("X", "exclude step"): editor.toggle_excluded,
            ScreenKey("[", "cut all before"): editor.trim_before,
            ScreenKey("]", "cut all after"): editor.trim_after,
            ScreenKey("Delete", "drop episode"): editor.delete_episode,
            ScreenKey("Backspace", "undo"): editor.undo,
            ScreenKey("Esc", "quit"): self._quit,
        }

    def run(self) -> None:
        """Open the window, and handle its events until the user quits."""
        open_window("GUMI viewer")
        while not self._should_quit:
            self._draw()
            while not self._update():
                pass

    def _update(self) -> bool:
        """Wait briefly for events and handle them. Return whether the window must be redrawn."""
        events = wait_for_events(timeout_ms=20)
        for event in events:
            try:
                self._handle_event(self._keyboard.translate(event))
            except (ShowHarnessError, OSError) as error:
                self._editor.message = StatusMessage(f"{one_line(error)}.", is_warning=True)
                self._text_input = None

        direction = self._held_direction()
        if (direction or self._playing) and time.monotonic() >= self._next_step_at:
            self._editor.seek(self._editor.step_index + (direction or 1))
            self._next_step_at = time.monotonic() + (REPEAT_INTERVAL_S if direction else 1 / FPS)
            if self._editor.at_last_step:
                self._playing = False
            return True
        return bool(events)

    def _held_direction(self) -> int:
        """Return 1 while only Right is held, -1 while only Left is held, and otherwise 0."""
        codes = {code for code, _ in self._keyboard.pressed}
        right_held = pygame.KSCAN_RIGHT in codes
        left_held = pygame.KSCAN_LEFT in codes
        if self._text_input or right_held == left_held:
            return 0
        return 1 if right_held else -1

    def _handle_event(self, event: pygame.Event) -> None:
        timeline = self._timeline_pixels
        if event.type == pygame.QUIT:
            self._quit()
        elif self._text_input:
            if not self._text_input.handle(event):
                self._text_input = None
        elif event.type == pygame.MOUSEBUTTONDOWN and timeline.collidepoint(event.pos):
            fraction = (event.pos[0] - timeline.x) / timeline.width
            self._editor.seek(int(fraction * len(self._editor.steps)))
        elif event.type == pygame.KEYDOWN and not event.mod & SHORTCUT_MODIFIERS:
            self._next_step_at = time.monotonic() + REPEAT_DELAY_S
            self._editor.message = StatusMessage()
            if event.scancode != pygame.KSCAN_SPACE:
                self._playing = False
            for key, handler in self._key_handlers.items():
                if scancode(key.name) == event.scancode:
                    handler()

    def _quit(self) -> None:
        self._should_quit = True

    def _toggle_playing(self) -> None:
        self._playing = not self._playing
        if self._playing and self._editor.at_last_step:
            self._editor.seek(0)

    def _open_task_input(self) -> None:
        old_task = self._editor.steps[0].observation.task
        self._text_input = TextInput("Task", old_task, self._editor.relabel)

    def _open_subtask_input(self) -> None:
        old_subtask = self._editor.steps[self._editor.step_index].observation.subtask
        self._text_input = TextInput("Subtask from here", old_subtask, self._editor.set_subtask)

    def _draw(self) -> None:
        canvas = Canvas()
        area = canvas.area
        keys_row = FRect(area.x, area.bottom - KEY_HEIGHT, area.width, KEY_HEIGHT)
        timeline = FRect(area.x, keys_row.y - 52, area.width, 18)
        views_area = FRect(area.x, area.y + 50, area.width, timeline.y - area.y - 86)

        editor = self._editor
        message = editor.message
        try:
            draw_views(canvas, dict(editor.steps[editor.step_index].observation.images), views_area)
        except ShowHarnessError as error:  # a picture is decoded only here, and may be damaged
            message = StatusMessage(str(error), is_warning=True)
        _draw_header(canvas, editor)
        _draw_step_summary(canvas, editor, timeline)
        _draw_timeline(canvas, editor, timeline)
        colour = WARNING if message.is_warning else TEXT
        canvas.text(message.text, 15, colour, area.width, midleft=(area.x, keys_row.y - 16))
        self._timeline_pixels = FRect([value * canvas.scale for value in timeline])
        self._keyboard.clear_layout()
        self._keyboard.draw(canvas, list(self._key_handlers), keys_row)
        if self._text_input:
            self._text_input.draw(canvas, FRect(area.topleft, (area.width, 42)))
        pygame.display.flip()


def _draw_header(canvas: Canvas, editor: DatasetEditor) -> None:
    """Draw the task and the subtask on the left, and the outcome and the episode on the right."""
    area = canvas.area
    outcome = editor.episode.header.outcome
    if editor.is_deleted:
        label, colour = "IN THE BIN", WARNING
    elif outcome.success:
        label, colour = "SUCCESS", GREEN
    else:
        label, colour = f"FAILED: {outcome.end_reason}", RED
    canvas.badge(label, 16, BACKGROUND, colour, topright=(area.right - 6, area.y))
    position = f"Episode {editor.episode_index} (of 0 to {editor.episode_count - 1})"
    title = f"{position}   |   {editor.episode.id}"
    canvas.text(title, 14, FAINT, topright=(area.right, area.y + 27))

    observation = editor.steps[editor.step_index].observation
    canvas.text(observation.task, 20, TEXT, area.width - 230, topleft=area.topleft)
    subtask = f"Now: {observation.subtask}" if observation.subtask else ""
    canvas.text(subtask, 14, FAINT, area.width / 2, topleft=(area.x, area.y + 27))


def _draw_step_summary(canvas: Canvas, editor: DatasetEditor, timeline: FRect) -> None:
    """Describe the shown step and the arms' states, on the line above the timeline."""
    step = editor.steps[editor.step_index]
    action = " ".join(step.action)
    summary = f"Step {editor.step_index + 1} of {len(editor.steps)}: {action} ({step.source})"
    if step.action != step.move.executed:
        summary += f", ran {' '.join(step.move.executed)}"
    skip_reason = editor.episode.skip_reason(step)
    if skip_reason:
        summary += f", not learnt from: {skip_reason}"

    y = timeline.y - 18
    states = "   |   ".join(describe_arm(arm) for arm in step.observation.arm_states)
    states_left = canvas.text(states, 12, FAINT, midright=(timeline.right, y)).left
    canvas.text(summary, 15, TEXT, states_left - timeline.x - 10, midleft=(timeline.x, y))


def _draw_timeline(canvas: Canvas, editor: DatasetEditor, timeline: FRect) -> None:
    """Draw a mark for each step of the episode.

    The mark is grey if training skips the step, orange if the step corrected a policy (an
    intervention), and otherwise blue.
    """
    step_width = timeline.width / len(editor.steps)
    for index, step in enumerate(editor.steps):
        if editor.episode.skip_reason(step):
            colour = PANEL
        elif step.source == "intervention":
            colour = WARNING
        else:
            colour = ARM_COLOURS[0]
        left = timeline.x + index * step_width
        mark = FRect(left, timeline.y + 4, max(1, step_width - 2), timeline.height - 8)
        canvas.box(mark, colour, radius=0)
    cursor_x = timeline.x + (editor.step_index + 0.5) * step_width
    canvas.box(FRect(cursor_x - 2, timeline.y, 4, timeline.height), TEXT, radius=0)
