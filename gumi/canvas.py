"""Drawing in units that grow with the window: it is at least 1280 by 720 of them."""

import warnings
from functools import cache, lru_cache

import pygame
from pygame import FRect, Vector2
from pygame.typing import Point

from showharness.gumi.display import SIZE
from showharness.types import Picture

BACKGROUND, PANEL, TEXT, FAINT = "#1b1e24", "#2b303a", "#e8eaed", "#9aa3ad"
WARNING, RED, GREEN = "#ffb454", "#ff7b72", "#7ee2a0"
ARM_COLOURS = ("#8ab4f8", "#f6a6e0")
MARGIN = 14
WIDE_FONTS = (
    "notosanscjksc,pingfangsc,microsoftyahei,wenquanyimicrohei,droidsansfallback,arialunicodems,"
    "dejavusans"
)
"""For text in scripts that pygame's own font lacks. The first that is installed is taken."""


class Canvas:
    """One frame."""

    def __init__(self) -> None:
        self._surface = pygame.display.get_surface() or pygame.Surface(SIZE)
        width, height = self._surface.size
        self.scale = max(0.1, min(width / SIZE[0], height / SIZE[1]))
        self.area = FRect(0, 0, width / self.scale, height / self.scale).inflate(
            -2 * MARGIN, -2 * MARGIN
        )
        self._surface.fill(BACKGROUND)

    def text(
        self, text: str, size: int, colour: str = TEXT, width: float = 2000, **anchor: Point
    ) -> FRect:
        """Write a line at an anchor such as `midleft=(x, y)`, cut short if it is over `width`."""
        image = _line(text, max(4, round(size * self.scale)), colour, round(width * self.scale))
        place = FRect((0, 0), Vector2(image.size) / self.scale).move_to(**anchor)
        self._surface.blit(image, self._pixels(place))
        return place

    def tag(self, text: str, size: int, colour: str, fill: str, **anchor: Point) -> FRect:
        """Text on a box of its own."""
        place = self.text(text, size, colour, self.area.width, **anchor)
        self.box(place.inflate(0.7 * size, 0.35 * size), fill)
        return self.text(text, size, colour, self.area.width, **anchor)

    def box(self, place: FRect, colour: str, radius: float = 5) -> None:
        pygame.draw.rect(self._surface, colour, self._pixels(place), 0, round(radius * self.scale))

    def picture(self, picture: Picture, frame: FRect) -> None:
        image = pygame.image.frombytes(picture.tobytes(), picture.shape[1::-1], "RGB").convert()
        place = self._pixels(frame)
        self._surface.blit(pygame.transform.smoothscale(image, place.size), place)

    def arrow(self, start: Vector2, end: Vector2, colour: str) -> None:
        along = (end - start).normalize()
        neck, side = end - 9 * along, along.rotate(90)
        half = [start + 1.5 * side, neck + 1.5 * side, neck + 6 * side]
        outline = [*half, end, *(p - 2 * (p - start).dot(side) * side for p in half[::-1])]
        points = [point * self.scale for point in outline]
        pygame.draw.polygon(self._surface, colour, points)
        pygame.draw.aalines(self._surface, BACKGROUND, True, points)

    def _pixels(self, place: FRect) -> pygame.Rect:
        return pygame.Rect([round(value * self.scale) for value in place])


@lru_cache(maxsize=512)
def _line(text: str, size: int, colour: str, width: int) -> pygame.Surface:
    own = max(text, default=" ") < "\u0180"
    font = pygame.font.Font((not own and _wide_font()) or pygame.font.get_default_font(), size)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    while len(text) > 4 and (needed := font.size(text)[0]) > width:
        text = text[: max(1, min(len(text) * width // needed, len(text) - 4))] + "..."
    return font.render(text or " ", True, colour)


@cache
def _wide_font() -> str | None:
    with warnings.catch_warnings(action="ignore"):  # of fonts that are not installed
        return pygame.font.match_font(WIDE_FONTS)
