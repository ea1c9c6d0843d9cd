"""Widgets that the recorder and the viewer share: keys to click, and a line to type text in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pygame
from pygame import FRect

from showharness.gumi.canvas import BACKGROUND, FAINT, GREEN, PANEL, TEXT, Canvas
from showharness.gumi.keys import scancode
from showharness.text import MAX_TASK_LENGTH

KEY_HEIGHT = 40
KEY_GAP = 5
VISIBLE_LETTERS = 70
"""A text input shows only this many letters, from the end of its text."""


@dataclass(frozen=True)
class ScreenKey:
    """A key that is drawn in the window."""

    name: str
    """The real key that it stands for, such as "F2"."""
    label: str
    """What the key does."""
    colour: str = TEXT
    active: bool = False
    """Whether the key is highlighted even when it is not pressed, to show that a mode is on."""
    with_shift: bool = False
    """Whether it stands for the real key together with Shift."""
    cap: str = ""
    """What is printed on the real key, if that is not `name`."""
    probability: float | None = None
    """The probability that the policy gave to this key's unit."""


class ScreenKeyboard:
    """Draws keys, highlights the pressed keys, and turns a click on a key into a key event."""

    def __init__(self) -> None:
        self.pressed: set[tuple[int, bool]] = set()
        """The scancode of each key that is down, and whether left Shift was held with it."""
        self._layout: list[tuple[FRect, ScreenKey]] = []
        """The keys that were last drawn, each with its rectangle in pixels."""
        self._clicked_code = 0

    def clear_layout(self) -> None:
        """Forget where the keys were. Call this each time before the window is drawn again."""
        self._layout.clear()

    def draw(self, canvas: Canvas, keys: Sequence[ScreenKey], row: FRect) -> None:
        """Draw keys of equal width across `row`."""
        width = (row.width + KEY_GAP) / len(keys) - KEY_GAP
        for index, key in enumerate(keys):
            rect = FRect(row.x + index * (width + KEY_GAP), row.y, width, row.height)
            is_lit = key.active or (scancode(key.name), key.with_shift) in self.pressed
            _draw_key(canvas, key, rect, is_lit)
            self._layout.append((FRect([value * canvas.scale for value in rect]), key))

    def translate(self, event: pygame.Event) -> pygame.Event:
        """Return the key event for a click on a key, or else the event itself.

        Every event must pass through here, because this also updates `pressed`.
        """
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            key = self._key_at(event.pos)
            if key:
                self._clicked_code = scancode(key.name)
                modifiers = pygame.KMOD_LSHIFT if key.with_shift else pygame.KMOD_NONE
                event = pygame.Event(
                    pygame.KEYDOWN, scancode=self._clicked_code, mod=modifiers, key=0, unicode=""
                )
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            event = pygame.Event(pygame.KEYUP, scancode=self._clicked_code)
            self._clicked_code = 0

        if event.type == pygame.KEYDOWN:
            self.pressed.add((event.scancode, bool(event.mod & pygame.KMOD_LSHIFT)))
        elif event.type == pygame.KEYUP:
            self.pressed -= {(event.scancode, False), (event.scancode, True)}
        elif event.type == pygame.WINDOWFOCUSLOST:
            self.pressed.clear()
        return event

    def _key_at(self, pixel: tuple[int, int]) -> ScreenKey | None:
        for rect, key in self._layout:
            if rect.collidepoint(pixel):
                return key
        return None


def _draw_key(canvas: Canvas, key: ScreenKey, rect: FRect, is_lit: bool) -> None:
    """Draw a key's name above its label or, if the key is low, beside it."""
    name = ("Shift+" if key.with_shift else "") + (key.cap or key.name)
    canvas.box(rect, key.colour if is_lit else PANEL)
    if key.probability is not None:
        name += f"  {key.probability:.0%}"
        bar = FRect(rect.x, rect.bottom - 4, key.probability * rect.width, 4)
        canvas.box(bar, GREEN, radius=0)
    name_colour, label_colour = (BACKGROUND, BACKGROUND) if is_lit else (key.colour, FAINT)
    x, y = rect.center
    if rect.height < KEY_HEIGHT:
        left = canvas.text(name, 11, name_colour, rect.width, midleft=(rect.x + 5, y)).right + 5
        canvas.text(key.label, 11, label_colour, rect.right - left, midleft=(left, y))
    else:
        canvas.text(name, 13, name_colour, rect.width, center=(x, y - 8))
        canvas.text(key.label, 11, label_colour, rect.width, center=(x, y + 9))


class TextInput:
    """A line to type text in. While the line is open, it gets the window's key events.

    Args:
        old_text: The text that the Up key recalls.
        on_enter: Is called with the text when the user presses Enter.
    """

    def __init__(self, title: str, old_text: str, on_enter: Callable[[str], object]) -> None:
        self._title = title
        self._old_text = old_text
        self._on_enter = on_enter
        self._text = ""
        self._composition = ""
        """Text that an input method, such as one for Chinese, has not finished.

        While there is such text, all keys belong to the input method.
        """
        pygame.key.start_text_input()

    def handle(self, event: pygame.Event) -> bool:
        """Handle one event, and return whether the input is still open."""
        if event.type == pygame.TEXTINPUT:
            self._text += event.text
            self._composition = ""
        elif event.type == pygame.TEXTEDITING:
            self._composition = event.text
        elif event.type == pygame.KEYDOWN and not self._composition:
            if event.scancode in (pygame.KSCAN_RETURN, pygame.KSCAN_KP_ENTER, pygame.KSCAN_ESCAPE):
                pygame.key.stop_text_input()
                if event.scancode != pygame.KSCAN_ESCAPE:
                    self._on_enter(self._text)
                return False
            self._edit(event)
        # Keep one letter too many, so that a long text is refused and not silently shortened.
        self._text = self._text[: MAX_TASK_LENGTH + 1]
        return True

    def draw(self, canvas: Canvas, row: FRect) -> None:
        """Draw the typed text, with a hint about the keys on its right."""
        canvas.box(row, PANEL)
        hint = "Enter sets it    Up recalls the old text    Esc cancels"
        hint_left = canvas.text(hint, 12, FAINT, midright=(row.right - 10, row.centery)).left
        visible_text = (self._text + self._composition)[-VISIBLE_LETTERS:]
        line = f"{self._title}: {visible_text}|"
        canvas.text(line, 17, TEXT, hint_left - row.x - 20, midleft=(row.x + 10, row.centery))

    def _edit(self, event: pygame.Event) -> None:
        if event.scancode == pygame.KSCAN_BACKSPACE:
            self._text = self._text[:-1]
        elif event.scancode == pygame.KSCAN_UP:
            self._text = self._old_text
        elif event.mod & (pygame.KMOD_CTRL | pygame.KMOD_GUI) and event.key == pygame.K_v:
            self._text += pygame.scrap.get_text()
