"""The recorder's window: it passes its keys to a controller, and draws the status."""

import os
import time
from collections.abc import Callable

import pygame

from showharness.gumi.controller import KeyController
from showharness.gumi.display import SHORTCUT_MODIFIERS, open_window, read_key_caps
from showharness.gumi.key_events import END_KEY_DURING_GRAB, KEYBOARD_LOST, KeyEventReader
from showharness.gumi.keys import KeyMap, key_name, scancode
from showharness.gumi.rig_thread import FRAME_INTERVAL_S, RigThread
from showharness.gumi.screen import draw_recorder
from showharness.gumi.view import RecorderView
from showharness.gumi.widgets import ScreenKeyboard, TextInput
from showharness.gumi.x11 import connect_to_x_server

POLL_TIMEOUT_MS = 5
"""The longest wait for an event before the loop checks for key repeats and a new status."""


class RecorderWindow:
    """The recorder's event loop. It never waits for the arm, so the stop key always works."""

    _key_reader: KeyEventReader
    _key_caps: dict[int, str]

    def __init__(self, rig_thread: RigThread, keys: KeyMap) -> None:
        self._rig_thread = rig_thread
        self._keyboard = ScreenKeyboard()
        self._controller = KeyController(
            rig_thread, keys, is_down=lambda key: self._key_reader.is_down(scancode(key))
        )
        self._text_input: TextInput | None = None

    def run(self, on_display_lost: Callable[[], None] = lambda: None) -> None:
        """Open the window, and handle events until the rig's thread is asked to end.

        Args:
            on_display_lost: Is called if the X server is lost. The process ends after it.
        """
        # A click on the stop key must work even if it is the click that focuses the window.
        os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
        rig_thread = self._rig_thread
        with rig_thread.stopping_at_exit(), connect_to_x_server(on_display_lost) as x_server:
            open_window("GUMI")
            self._key_reader = KeyEventReader(self._keyboard, x_server)
            self._key_caps = read_key_caps()
            drawn_status, drawn_at = None, 0.0
            while not rig_thread.is_ending:
                rig_thread.report_watching()
                events = self._key_reader.poll(POLL_TIMEOUT_MS)
                for event in events:
                    self._handle_event(event)
                self._controller.tick()
                had_input = any(event.type != pygame.MOUSEMOTION for event in events)
                is_due = rig_thread.physical and time.monotonic() >= drawn_at + FRAME_INTERVAL_S
                if had_input or is_due or rig_thread.status is not drawn_status:
                    drawn_status, drawn_at = rig_thread.status, time.monotonic()
                    self._draw()

    def _draw(self) -> None:
        status = self._rig_thread.status
        view = RecorderView.build(status, self._controller, self._key_caps)
        pictures = self._rig_thread.pictures(status)
        if height := draw_recorder(view, pictures, self._keyboard, self._text_input):
            self._rig_thread.sharp_pictures.wanted_heights["window"] = height

    def _handle_event(self, event: pygame.Event) -> None:
        controller = self._controller
        if event.type == pygame.QUIT:
            self._rig_thread.request_end()
        elif event.type == pygame.KEYMAPCHANGED:
            self._key_caps = read_key_caps()
        elif event.type == KEYBOARD_LOST:
            controller.release_all()
        elif self._is_stop_key(event):
            controller.stop()
        elif self._text_input:
            if not self._text_input.handle(event):
                controller.enter_text(None)
                self._text_input = None
        elif event.type == pygame.KEYUP:
            controller.key_up(key_name(event.scancode), late=event.late)
        elif event.type == pygame.KEYDOWN and event.fresh:
            controller.key_down(
                key_name(event.scancode),
                shift=bool(event.mod & pygame.KMOD_SHIFT),
                shortcut=bool(event.mod & SHORTCUT_MODIFIERS),
                late=event.late,
            )
            if prompt := controller.prompt:
                self._text_input = TextInput(prompt.title, prompt.old_text, controller.enter_text)

    def _is_stop_key(self, event: pygame.Event) -> bool:
        """Return whether this is a stop key. It works even if it is not a new press."""
        if event.type == END_KEY_DURING_GRAB:
            return True
        if event.type != pygame.KEYDOWN:
            return False
        # With Num Lock on, the keypad's End types a 1 into a text.
        if self._text_input and event.scancode == pygame.KSCAN_KP_1 and event.mod & pygame.KMOD_NUM:
            return False
        return self._controller.is_stop_key(key_name(event.scancode))
