"""The window's event loop."""

import os
import sys
from pathlib import Path

import pygame

from showharness.errors import ShowHarnessError
from showharness.gumi import keys
from showharness.gumi.drawing import Screen
from showharness.gumi.recording import Recording
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig

TITLE = "GUMI"
FPS = 30
SHORTCUTS = pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI
"""A key pressed with one of these is meant for the desktop."""
NO_DISPLAY = (
    "There is no display to open the window on. Run this on a desktop or over `ssh -X`, "
    "or use `showharness collect`, which needs none."
)


def record(rig: Rig, out: Path, seed: int, step_size: StepSize) -> int:
    """Record until the operator quits, and return how many episodes the dataset then has."""
    _open_display()
    recording = Recording(rig, out, seed, step_size)
    try:
        screen, clock = Screen(len(rig.cameras)), pygame.time.Clock()
        bindings = keys.bindings(rig.setup.arms)
        while all(_handle(event, recording, bindings) for event in pygame.event.get()):
            screen.draw(recording, recording.session.observe())
            clock.tick(FPS)
    finally:
        recording.close()
        pygame.quit()
    return recording.saved


def _handle(event: pygame.Event, recording: Recording, bindings: dict[int, keys.Binding]) -> bool:
    """Act on one event, and return whether to go on."""
    if event.type != pygame.KEYDOWN:
        return event.type != pygame.QUIT
    if event.scancode in keys.SAVE:
        shift = pygame.KMOD_LSHIFT if pygame.KSCAN_RSHIFT in bindings else pygame.KMOD_SHIFT
        recording.save(success=not event.mod & shift)
    elif event.scancode == keys.DISCARD:
        recording.discard()
    elif event.scancode in bindings and not event.mod & SHORTCUTS:
        recording.press(bindings[event.scancode])
    return bool(event.scancode != keys.QUIT)


def _open_display() -> None:
    if sys.platform == "linux" and "DISPLAY" in os.environ:
        # An OpenGL context of SDL's would displace the simulator's.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
    try:
        pygame.display.init()
    except pygame.error as error:
        raise ShowHarnessError(NO_DISPLAY) from error
    unseen = pygame.display.get_driver() in ("offscreen", "dummy")
    if unseen and "SDL_VIDEODRIVER" not in os.environ:
        raise ShowHarnessError(NO_DISPLAY)
    pygame.font.init()
    pygame.display.set_caption(TITLE)
    pygame.key.stop_text_input()  # or an input method would swallow the letters
