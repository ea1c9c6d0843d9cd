"""The window of `data view`."""

import time
from collections.abc import Callable

import pygame
from pygame import FRect

from showharness.data.episodes import Episode
from showharness.data.video import FPS
from showharness.errors import ShowHarnessError, reason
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
from showharness.gumi.display import SHORTCUTS, display, events, open_window
from showharness.gumi.keys import scancode
from showharness.gumi.recording import Message
from showharness.gumi.review import Review
from showharness.gumi.views import describe, draw_views
from showharness.gumi.widgets import KEY_HEIGHT, Key, Keyboard, TextLine

REPEAT_AFTER_S, REPEAT_EVERY_S = 0.35, 0.05


def view(episode: Episode, editable: bool) -> None:
    with display(otherwise="give --video or --sheet"):
        Viewer(Review(episode, editable)).run()


class Viewer:
    def __init__(self, review: Review) -> None:
        self._review, self._keyboard = review, Keyboard()
        self._line: TextLine | None = None
        self._playing = self._quit = False
        self._due = 0.0
        self._timeline = FRect()
        self._keys: dict[Key, Callable[[], None]] = {
            Key("Left", "step back"): lambda: review.seek(review.index - 1),
            Key("Right", "step on"): lambda: review.seek(review.index + 1),
            Key("Space", "play"): self._toggle_playing,
            Key("Up", "episode before"): lambda: review.turn(-1),
            Key("Down", "episode after"): lambda: review.turn(1),
            Key("F2", "relabel task"): self._type_task,
            Key("O", "flip outcome"): review.toggle_outcome,
            Key("X", "exclude step"): review.toggle_excluded,
            Key("[", "cut all before"): review.trim_before,
            Key("]", "cut all after"): review.trim_after,
            Key("Delete", "drop episode"): review.drop,
            Key("Backspace", "undo"): review.undo,
            Key("Esc", "quit"): lambda: setattr(self, "_quit", True),
        }

    def run(self) -> None:
        open_window("GUMI viewer")
        while not self._quit:
            self._draw()
            while not self._advance():
                pass

    def _advance(self) -> bool:
        """Wait a moment for events, and return whether there is anything new to draw."""
        arrived = events(20)
        for event in arrived:
            try:
                self._handle(self._keyboard.translate(event))
            except (ShowHarnessError, OSError) as error:
                self._review.message, self._line = Message(f"{reason(error)}.", True), None
        held = {code for code, _ in self._keyboard.down} if not self._line else set()
        way = (pygame.KSCAN_RIGHT in held) - (pygame.KSCAN_LEFT in held)
        if stepping := (way or self._playing) and time.monotonic() >= self._due:
            self._review.seek(self._review.index + (way or 1))
            self._due = time.monotonic() + (REPEAT_EVERY_S if way else 1 / FPS)
            self._playing &= self._review.index < len(self._review.steps) - 1
        return bool(arrived or stepping)

    def _handle(self, event: pygame.Event) -> None:
        if event.type == pygame.QUIT:
            self._quit = True
        elif self._line:
            self._line = self._line if self._line.handle(event) else None
        elif event.type == pygame.MOUSEBUTTONDOWN and self._timeline.collidepoint(event.pos):
            share = (event.pos[0] - self._timeline.x) / self._timeline.width
            self._review.seek(int(share * len(self._review.steps)))
        elif event.type == pygame.KEYDOWN and not event.mod & SHORTCUTS:
            self._due, self._review.message = time.monotonic() + REPEAT_AFTER_S, Message()
            self._playing &= event.scancode == pygame.KSCAN_SPACE
            for key, act in self._keys.items():
                if scancode(key.name) == event.scancode:
                    act()

    def _toggle_playing(self) -> None:
        self._playing = not self._playing
        if self._playing and self._review.index == len(self._review.steps) - 1:
            self._review.seek(0)

    def _type_task(self) -> None:
        self._line = TextLine("Task", self._review.steps[0].observation.task, self._review.relabel)

    def _draw(self) -> None:
        canvas, review = Canvas(), self._review
        area, message = canvas.area, review.message
        keys = FRect(area.x, area.bottom - KEY_HEIGHT, area.width, KEY_HEIGHT)
        timeline = FRect(area.x, keys.y - 52, area.width, 18)
        views = FRect(area.x, area.y + 50, area.width, timeline.y - area.y - 86)
        try:
            draw_views(canvas, dict(review.steps[review.index].observation.images), views)
        except ShowHarnessError as error:
            message = Message(str(error), is_warning=True)
        _draw_header(canvas, review)
        _draw_steps(canvas, review, timeline)
        colour = WARNING if message.is_warning else TEXT
        canvas.text(message.text, 15, colour, area.width, midleft=(area.x, keys.y - 16))
        self._timeline = FRect([value * canvas.scale for value in timeline])
        self._keyboard.forget_places()
        self._keyboard.draw(canvas, list(self._keys), keys)
        if self._line:
            self._line.draw(canvas, FRect(area.topleft, (area.width, 42)))
        pygame.display.flip()


def _draw_header(canvas: Canvas, review: Review) -> None:
    area, outcome = canvas.area, review.episode.header.outcome
    seen = review.steps[review.index].observation
    verdict = "SUCCESS" if outcome.success else f"FAILED: {outcome.end_reason}"
    verdict, colour = (
        ("IN THE BIN", WARNING) if review.dropped else (verdict, GREEN if outcome.success else RED)
    )
    canvas.tag(verdict, 16, BACKGROUND, colour, topright=(area.right - 6, area.y))
    where = f"Episode {review.number} (of 0 to {review.count - 1})   |   {review.episode.id}"
    canvas.text(where, 14, FAINT, topright=(area.right, area.y + 27))
    canvas.text(seen.task, 20, TEXT, area.width - 230, topleft=area.topleft)
    subtask = seen.subtask and f"Now: {seen.subtask}"
    canvas.text(subtask, 14, FAINT, area.width / 2, topleft=(area.x, area.y + 27))


def _draw_steps(canvas: Canvas, review: Review, timeline: FRect) -> None:
    """The step on show in words, over a mark for each: grey if training skips it."""
    step, width = review.steps[review.index], timeline.width / len(review.steps)
    skipped = review.episode.why_skipped(step)
    parts = [
        f"Step {review.index + 1} of {len(review.steps)}: {' '.join(step.action)} ({step.source})",
        step.action != step.move.executed and f"ran {' '.join(step.move.executed)}",
        skipped and f"not learnt from: {skipped}",
    ]
    states = "   |   ".join(map(describe, step.observation.arm_states))
    y = timeline.y - 18
    end = canvas.text(states, 12, FAINT, midright=(timeline.right, y)).left
    words = ", ".join(part for part in parts if part)
    canvas.text(words, 15, TEXT, end - timeline.x - 10, midleft=(timeline.x, y))
    for i, other in enumerate(review.steps):
        colour = WARNING if other.source == "intervention" else ARM_COLOURS[0]
        colour = PANEL if review.episode.why_skipped(other) else colour
        mark = FRect(timeline.x + i * width, timeline.y + 4, max(1, width - 2), timeline.height - 8)
        canvas.box(mark, colour, radius=0)
    canvas.box(
        FRect(timeline.x + (review.index + 0.5) * width - 2, timeline.y, 4, timeline.height),
        TEXT,
        0,
    )
