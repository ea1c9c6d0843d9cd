"""What the window shows: live views, the state of things, and the keys."""

import pygame

from showharness.gumi.keys import COMMANDS, KEYS
from showharness.gumi.recording import Recording
from showharness.types import ArmState, Observation
from showharness.units import Unit

WIDTH, MARGIN, LINE = 960, 16, 24
HEADER = 2 * LINE + MARGIN
KEY_COLUMNS, KEY_ROWS = 4, 4
BACKGROUND, TEXT, FAINT, KEY, WARNING = "#1b1e24", "#e8eaed", "#9aa3ad", "#8ab4f8", "#ffb454"


class Screen:
    def __init__(self, cameras: int) -> None:
        self._view = (WIDTH - MARGIN) // cameras - MARGIN
        height = HEADER + self._view + (KEY_ROWS + 3) * LINE + 3 * MARGIN
        self._surface = pygame.display.set_mode((WIDTH, height))
        self._font = pygame.font.Font(None, 23)

    def draw(self, recording: Recording, seen: Observation) -> None:
        self._surface.fill(BACKGROUND)
        status = f"Recording, {len(seen.past)} steps" if seen.past else "Ready"
        self._write(seen.task, MARGIN, MARGIN)
        self._write(
            f"{status}   |   {recording.saved} episodes saved", MARGIN, MARGIN + LINE, FAINT
        )
        self._views(seen)
        y = HEADER + self._view + MARGIN
        self._write("   |   ".join(map(_describe, seen.arm_states)), MARGIN, y, FAINT)
        self._write(recording.message, MARGIN, y + LINE, WARNING if recording.is_warning else TEXT)
        self._keys(len(seen.arm_states), y + 2 * LINE + MARGIN)
        pygame.display.flip()

    def _views(self, seen: Observation) -> None:
        for i, (name, picture) in enumerate(seen.images.items()):
            view = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            frame = pygame.Rect(MARGIN + i * (self._view + MARGIN), HEADER, self._view, self._view)
            fitted = view.get_rect().fit(frame)
            self._surface.blit(pygame.transform.smoothscale(view, fitted.size), fitted)
            self._surface.blit(self._font.render(f" {name} ", True, TEXT, BACKGROUND), frame)

    def _keys(self, arms: int, top: int) -> None:
        for i, (unit, names) in enumerate(KEYS.items()):
            column, row = divmod(i, KEY_ROWS)
            x, y = MARGIN + column * (WIDTH - 4 * MARGIN) // KEY_COLUMNS, top + row * LINE
            keys = " / ".join(_GLYPHS.get(name, name) for name in names[:arms])
            width = max(self._write(keys, x, y, KEY), 20 * arms) + 12
            self._write("GRASP, RELEASE" if unit is Unit.GRASP else unit, x + width, y)
        self._write(COMMANDS, MARGIN, top + KEY_ROWS * LINE + 4, FAINT)

    def _write(self, text: str, x: int, y: int, colour: str = TEXT) -> int:
        return self._surface.blit(self._font.render(text, True, colour), (x, y)).width


_GLYPHS = {"Comma": ",", "Period": ".", "Semicolon": ";"}


def _describe(arm: ArmState) -> str:
    gripper = "holding" if arm.holding else "closed" if arm.gripper_closed else "open"
    return f"Height {100 * arm.pose[2]:.1f} cm, gripper {gripper}"
