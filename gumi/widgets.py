"""What the recorder's and the viewer's windows share: keys to click, and a line to type in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pygame
from pygame import FRect

from showharness.gumi.canvas import BACKGROUND, FAINT, PANEL, TEXT, Canvas
from showharness.gumi.keys import scancode
from showharness.text import MAX_TASK_LENGTH

KEY_HEIGHT, GAP = 40, 5


@dataclass(frozen=True)
class Key:
    name: str
    label: str
    colour: str = TEXT
    on: bool = False
    shifted: bool = False


class Keyboard:
    """The keys on the screen. A click on one becomes the events that the real key would give."""

    def __init__(self) -> None:
        self.down: set[tuple[int, bool]] = set()
        """Scancodes, each with whether Shift was held."""
        self._places: list[tuple[FRect, Key]] = []
        self._clicked = 0

    def forget_places(self) -> None:
        self._places.clear()

    def draw(self, canvas: Canvas, keys: Sequence[Key], row: FRect) -> None:
        width = (row.width + GAP) / len(keys) - GAP
        for i, key in enumerate(keys):
            place = FRect(row.x + i * (width + GAP), row.y, width, row.height)
            lit = key.on or (scancode(key.name), key.shifted) in self.down
            name = "Shift+" * key.shifted + key.name
            canvas.box(place, key.colour if lit else PANEL)
            x, y = place.center
            canvas.text(name, 13, BACKGROUND if lit else key.colour, width, center=(x, y - 8))
            canvas.text(key.label, 11, BACKGROUND if lit else FAINT, width, center=(x, y + 9))
            self._places.append((FRect([value * canvas.scale for value in place]), key))

    def translate(self, event: pygame.Event) -> pygame.Event:
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            if key := next((key for at, key in self._places if at.collidepoint(event.pos)), None):
                self._clicked, mod = scancode(key.name), pygame.KMOD_LSHIFT * key.shifted
                event = pygame.Event(
                    pygame.KEYDOWN, scancode=self._clicked, mod=mod, key=0, unicode=""
                )
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            event, self._clicked = pygame.Event(pygame.KEYUP, scancode=self._clicked), 0
        if event.type == pygame.KEYDOWN:
            self.down.add((event.scancode, bool(event.mod & pygame.KMOD_LSHIFT)))
        elif event.type == pygame.KEYUP:
            self.down = {key for key in self.down if key[0] != event.scancode}
        elif event.type == pygame.WINDOWFOCUSLOST:
            self.down.clear()
        return event


class TextLine:
    """While one is open, it takes all keys."""

    def __init__(self, title: str, old: str, accept: Callable[[str], object]) -> None:
        self._title, self._old, self._accept = title, old, accept
        self._text = self._composing = ""
        pygame.key.start_text_input()

    def handle(self, event: pygame.Event) -> bool:
        """Return whether the line is still open."""
        if event.type == pygame.TEXTINPUT:
            self._text, self._composing = self._text + event.text, ""
        elif event.type == pygame.TEXTEDITING:
            self._composing = event.text
        elif event.type == pygame.KEYDOWN and not self._composing:
            if event.scancode in (pygame.KSCAN_RETURN, pygame.KSCAN_KP_ENTER, pygame.KSCAN_ESCAPE):
                pygame.key.stop_text_input()
                if event.scancode != pygame.KSCAN_ESCAPE:
                    self._accept(self._text)
                return False
            self._edit(event)
        self._text = self._text[: MAX_TASK_LENGTH + 1]  # one over, so that it is refused, not cut
        return True

    def draw(self, canvas: Canvas, row: FRect) -> None:
        canvas.box(row, PANEL)
        hint = "Enter sets it    Up recalls the old text    Esc cancels"
        end = canvas.text(hint, 12, FAINT, midright=(row.right - 10, row.centery)).left
        typed = f"{self._title}: {(self._text + self._composing)[-70:]}|"
        canvas.text(typed, 17, TEXT, end - row.x - 20, midleft=(row.x + 10, row.centery))

    def _edit(self, event: pygame.Event) -> None:
        if event.scancode == pygame.KSCAN_BACKSPACE:
            self._text = self._text[:-1]
        elif event.scancode == pygame.KSCAN_UP:
            self._text = self._old
        elif event.mod & (pygame.KMOD_CTRL | pygame.KMOD_GUI) and event.key == pygame.K_v:
            self._text += pygame.scrap.get_text()
