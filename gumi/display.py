"""Starts pygame, opens its window and reads its events."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pygame

from showharness.errors import ShowHarnessError
from showharness.rendering import prepare_rendering

WINDOW_SIZE = (1280, 720)
"""The width and height of a new window, in pixels."""
SHORTCUT_MODIFIERS = pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI
"""A key pressed together with one of these is a shortcut of the desktop, so GUMI ignores it."""
LETTER_CODES = (*range(0x21, 0x7F), *range(0xA1, 0x500))
"""The letters and signs of Latin, Greek and Cyrillic keyboards."""


@contextmanager
def open_display(otherwise: str) -> Iterator[None]:
    """Start pygame for the `with` block, or raise an error if no window could be shown.

    Args:
        otherwise: The end of that error's message. It says what works without a window.
    """
    no_display = ShowHarnessError(
        "There is no display to open the window on. "
        f"Run this on a desktop or over `ssh -X`, or {otherwise}."
    )
    prepare_rendering()
    if sys.platform == "linux" and "DISPLAY" in os.environ:
        # Showing pictures needs no OpenGL, and OpenGL without a GPU is slow.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
    try:
        pygame.display.init()
    except pygame.error as error:
        raise no_display from error
    try:
        # With no display, SDL (the library under pygame) silently picks a driver that shows
        # nothing.
        is_invisible = pygame.display.get_driver() in ("offscreen", "dummy")
        if is_invisible and "SDL_VIDEODRIVER" not in os.environ:
            raise no_display
        pygame.font.init()
        yield
    finally:
        pygame.quit()


def open_window(title: str) -> None:
    """Open a resizable window that fits on the desktop."""
    desktop = pygame.Rect((0, 0), pygame.display.get_desktop_sizes()[0])
    pygame.display.set_caption(title)
    pygame.display.set_mode(pygame.Rect((0, 0), WINDOW_SIZE).clip(desktop).size, pygame.RESIZABLE)
    # Otherwise an input method, such as one for Chinese, would take the letter keys.
    pygame.key.stop_text_input()


def read_key_caps() -> dict[int, str]:
    """Return the letter or sign on each key of the user's keyboard layout, by scancode."""
    # Indexed by a letter, this gives the letter's scancode.
    scancodes = pygame.key.ScancodeWrapper(range(512))  # type: ignore[arg-type]
    letters = [chr(code) for code in LETTER_CODES if scancodes[code]]
    return {int(scancodes[ord(letter)]): key_cap(letter) for letter in letters}


def key_cap(letter: str) -> str:
    """Return a letter as it is printed on a key. The capital of ß would be two letters."""
    return letter.upper() if len(letter.upper()) == 1 else letter


def wait_for_events(timeout_ms: int) -> list[pygame.Event]:
    """Return all waiting events. If no event is waiting, wait up to `timeout_ms` for one."""
    first = pygame.event.wait(timeout_ms)
    if first.type == pygame.NOEVENT:
        return []
    return [first, *pygame.event.get()]
