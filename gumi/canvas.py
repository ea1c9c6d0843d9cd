"""Draws text, boxes, pictures and lines on the window.

Positions and sizes are in layout units. The window always measures at least 1280 by 720 layout
units. One layout unit is one pixel at the default window size, and it grows or shrinks with the
window.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from math import ceil

import pygame
from pygame import FRect, Vector2
from pygame.typing import Point

from showharness.gumi.display import WINDOW_SIZE
from showharness.types import Picture

BACKGROUND = "#1b1e24"
PANEL = "#2b303a"
TEXT = "#e8eaed"
FAINT = "#9aa3ad"
WARNING = "#ffb454"
RED = "#ff7b72"
GREEN = "#7ee2a0"
ARM_COLOURS = ("#8ab4f8", "#f6a6e0")
"""The colour of the left or only arm, then the colour of the right arm."""
MARGIN = 14
FIRST_NON_LATIN_LETTER = "\u0180"
"""pygame's own font is used only for text whose letters all come before this one in Unicode."""
FALLBACK_FONTS = (
    "notosanscjksc,pingfangsc,microsoftyahei,wenquanyimicrohei,droidsansfallback,arialunicodems,"
    "dejavusans"
)
"""Fonts for other scripts, such as Chinese. The first one that is installed is used."""


class Canvas:
    """Draws the window's contents once. Creating a `Canvas` clears the window."""

    def __init__(self) -> None:
        self._surface = pygame.display.get_surface() or pygame.Surface(WINDOW_SIZE)
        width, height = self._surface.size
        self.scale = max(0.1, min(width / WINDOW_SIZE[0], height / WINDOW_SIZE[1]))
        """Pixels per layout unit."""
        whole_window = FRect(0, 0, width / self.scale, height / self.scale)
        self.area = whole_window.inflate(-2 * MARGIN, -2 * MARGIN)
        """The part of the window inside the margin."""
        self._surface.fill(BACKGROUND)

    def text(
        self, text: str, size: int, colour: str = TEXT, width: float = 2000, **anchor: Point
    ) -> FRect:
        """Draw one line of text, and return the rectangle that it covers.

        Args:
            size: The size of the font, in layout units.
            width: Text that is wider than this is shortened, and ends in "...".
            anchor: One of pygame's rectangle attributes, such as `midleft=(x, y)`.
        """
        font_size = max(4, round(size * self.scale))
        image = _render_line(text, font_size, colour, round(width * self.scale))
        rect = FRect((0, 0), Vector2(image.size) / self.scale).move_to(**anchor)
        self._surface.blit(image, self._to_pixels(rect))
        return rect

    def badge(self, text: str, size: int, colour: str, fill: str, **anchor: Point) -> FRect:
        """Draw text on a box of the colour `fill`, and return the text's rectangle."""
        rect = self.text(text, size, colour, self.area.width, **anchor)  # only to measure it
        self.box(rect.inflate(0.7 * size, 0.35 * size), fill)  # the padding grows with the font
        return self.text(text, size, colour, self.area.width, **anchor)

    def box(self, rect: FRect, colour: str, radius: float = 5) -> None:
        """Draw a filled rectangle with round corners."""
        pixels = self._to_pixels(rect)
        pygame.draw.rect(self._surface, colour, pixels, border_radius=round(radius * self.scale))

    def picture(self, picture: Picture, rect: FRect) -> None:
        """Draw a picture, scaled to fill `rect`."""
        height, width = picture.shape[:2]
        image = pygame.image.frombytes(picture.tobytes(), (width, height), "RGB").convert()
        pixels = self._to_pixels(rect)
        self._surface.blit(pygame.transform.smoothscale(image, pixels.size), pixels)

    def line(self, points: Sequence[Vector2], colour: str, width: float) -> None:
        """Draw a line through the points with a dark outline, so that it shows on any picture."""
        pixels = [point * self.scale for point in points]
        for shade, thickness in ((BACKGROUND, width + 2), (colour, width)):
            pygame.draw.lines(self._surface, shade, False, pixels, ceil(thickness * self.scale))

    @contextmanager
    def clipped(self, rect: FRect) -> Iterator[None]:
        """Draw only inside `rect` during the `with` block."""
        self._surface.set_clip(self._to_pixels(rect))
        yield
        self._surface.set_clip(None)

    def _to_pixels(self, rect: FRect) -> pygame.Rect:
        return pygame.Rect([round(value * self.scale) for value in rect])


@lru_cache(maxsize=512)
def _render_line(text: str, size: int, colour: str, max_width: int) -> pygame.Surface:
    """Return the text as an image. `size` and `max_width` are in pixels."""
    is_latin = max(text, default=" ") < FIRST_NON_LATIN_LETTER
    font_file = None if is_latin else _find_fallback_font()
    font = pygame.font.Font(font_file or pygame.font.get_default_font(), size)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    while len(text) > 4 and font.size(text)[0] > max_width:
        fitting_letters = len(text) * max_width // font.size(text)[0]
        # Remove at least four letters, because the dots add three.
        text = text[: max(1, min(fitting_letters, len(text) - 4))] + "..."
    return font.render(text or " ", True, colour)


@cache
def _find_fallback_font() -> str | None:
    with warnings.catch_warnings(action="ignore"):  # pygame warns of each font that is missing
        return pygame.font.match_font(FALLBACK_FONTS)
