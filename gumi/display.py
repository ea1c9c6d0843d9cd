"""Opens pygame's window."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pygame

from showharness.errors import ShowHarnessError
from showharness.rendering import prepare_rendering

SIZE = (1280, 720)
SHORTCUTS = pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI
"""A key pressed with one of these is meant for the desktop."""


@contextmanager
def display(otherwise: str) -> Iterator[None]:
    """Check that a window can open. `otherwise` says what works without one."""
    absent = ShowHarnessError(
        "There is no display to open the window on. "
        f"Run this on a desktop or over `ssh -X`, or {otherwise}."
    )
    prepare_rendering()
    if sys.platform == "linux" and "DISPLAY" in os.environ:
        # Showing pictures needs no OpenGL, and a software one is slow.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
    try:
        pygame.display.init()
    except pygame.error as error:
        raise absent from error
    try:
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            raise absent
        pygame.font.init()
        yield
    finally:
        pygame.quit()


def open_window(title: str) -> None:
    desktop = pygame.Rect((0, 0), pygame.display.get_desktop_sizes()[0])
    pygame.display.set_caption(title)
    pygame.display.set_mode(pygame.Rect((0, 0), SIZE).clip(desktop).size, pygame.RESIZABLE)
    pygame.key.stop_text_input()  # or an input method would swallow the letters


def events(wait_ms: int) -> list[pygame.Event]:
    """Those that have come, or the first within `wait_ms`."""
    first = pygame.event.wait(wait_ms)
    return [] if first.type == pygame.NOEVENT else [first, *pygame.event.get()]
