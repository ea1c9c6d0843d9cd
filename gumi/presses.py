"""Which of the window's key events a person has just made, and which keys are down now."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import pygame

from showharness.gumi import x11
from showharness.gumi.display import events
from showharness.gumi.steering import LATE_S
from showharness.gumi.widgets import Keyboard

REPEAT_GAP_S = 0.03
"""No finger presses a key again this soon after its release. VNC repeats a held key that way."""
HELD_S, HELD_GAP_S = 0.2, 0.12
"""A key that was down long enough to repeat gets a longer gap, as a network can delay the press."""
SHIFT_KEYS = (pygame.KSCAN_LSHIFT, pygame.KSCAN_RSHIFT)
KEYS_LOST, END_IN_GRAB = pygame.event.custom_type(), pygame.event.custom_type()
"""Another program gets the keys from now on. End is down while it has them."""


@dataclass(frozen=True)
class _Stamp:
    """When an event happened, by `time.monotonic`. Only X11 tells that exactly."""

    earliest: float
    latest: float
    keycode: int | None = None


@dataclass(frozen=True)
class _Release:
    """A `KEYUP` that waits, as a press within `gap` seconds would show that the key is held."""

    event: pygame.Event
    made: float
    read: float
    gap: float


class Presses:
    """Adds `late` to each key event, and `fresh` to each `KEYDOWN`.

    A press is not fresh if it only repeats a held key, was made in another window, or brought the
    focus. It is late if the window was stalled, so that the person could not see what it did.
    """

    def __init__(self, keyboard: Keyboard, server: x11.Server | None) -> None:
        self._keyboard, self._server = keyboard, server
        self._down: dict[int, _Stamp] = {}
        """When each key went down, by scancode."""
        self._released: dict[int, _Release] = {}
        self._already_down: set[int] = set()
        self._polled, self._focused = time.monotonic(), -math.inf
        self._away = self._grabbed = False
        """While the window is away, X may still send it keys if it is under the pointer."""

    def is_down(self, code: int) -> bool:
        if code not in self._down or code in self._released:
            return False
        keycode = self._down[code].keycode
        return not (self._server and keycode) or keycode in self._server.down()

    def poll(self, wait_ms: int) -> list[pygame.Event]:
        before, self._polled = self._polled, time.monotonic()
        arrived = list(self._read(events(wait_ms), before))
        for code, release in list(self._released.items()):
            if self._polled >= release.read + release.gap:
                arrived.append(self._confirm_release(code))
        old = time.monotonic() - LATE_S
        stalled = any(event.made < old for event in arrived if event.type == pygame.KEYDOWN)
        for event in arrived:
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                event.late = stalled or event.made < old
        if self._server and self._grabbed and self._server.end_keys & self._server.down():
            arrived.append(pygame.Event(END_IN_GRAB))
        return arrived

    def _read(self, arrived: list[pygame.Event], since: float) -> Iterator[pygame.Event]:
        clock = self._server.milliseconds() if self._server and arrived else 0
        stamp = unknown = _Stamp(since, now := time.monotonic())
        for event in map(self._keyboard.translate, arrived):
            if event.type == pygame.SYSWMEVENT:
                raw, stamp = x11.Input.from_buffer_copy(event.event), unknown
                if x11.KEY_PRESS <= raw.type <= x11.BUTTON_RELEASE:
                    made = now - (clock - raw.time) % 2**32 / 1000
                    stamp = _Stamp(made, made, raw.code if raw.type <= x11.KEY_RELEASE else 0)
                yield from self._note(raw.type, event.event, stamp)
            elif event.type == pygame.KEYDOWN:
                yield from self._pressed(event, stamp)
            elif event.type == pygame.KEYUP:
                held = stamp.latest - self._down.get(event.scancode, stamp).earliest > HELD_S
                event.made, gap = stamp.earliest, HELD_GAP_S if held else REPEAT_GAP_S
                self._released[event.scancode] = _Release(event, stamp.latest, now, gap)
            elif event.type == pygame.WINDOWFOCUSLOST:
                self._away = True
                yield self._lose_keys()
            else:
                if event.type == pygame.WINDOWFOCUSGAINED:
                    self._away, self._focused = False, now
                yield event

    def _note(self, kind: int, raw: bytes, stamp: _Stamp) -> Iterator[pygame.Event]:
        """SDL hides a grab, and takes the repeat of a key from another window for a press."""
        if kind in (x11.FOCUS_IN, x11.FOCUS_OUT):
            mode = x11.Focus.from_buffer_copy(raw).mode
            self._grabbed = (kind, mode) == (x11.FOCUS_OUT, x11.GRAB)
        if kind == x11.FOCUS_OUT:
            yield self._lose_keys()
        elif kind == x11.KEYMAP:
            self._already_down = x11.keycodes(bytes(x11.Keymap.from_buffer_copy(raw).bits))
        elif kind == x11.KEY_RELEASE:
            self._already_down -= {stamp.keycode}

    def _pressed(self, event: pygame.Event, stamp: _Stamp) -> Iterator[pygame.Event]:
        code, repeats = event.scancode, False
        if release := self._released.get(code):
            if repeats := stamp.earliest - release.made < release.gap:
                del self._released[code]
            else:
                yield self._confirm_release(code)
        # SDL makes up a press, with no X event behind it, for a Shift key that it finds down.
        made_up = self._server and code in SHIFT_KEYS and stamp.keycode is None
        with_focus = not stamp.keycode and stamp.earliest < self._focused + REPEAT_GAP_S
        elsewhere = self._away or stamp.keycode in self._already_down
        event.fresh = not (repeats or made_up or with_focus or elsewhere)
        event.made = stamp.earliest
        if not repeats:
            self._down[code] = stamp
        yield event

    def _confirm_release(self, code: int) -> pygame.Event:
        self._down.pop(code, None)
        return self._released.pop(code).event

    def _lose_keys(self) -> pygame.Event:
        self._down.clear()
        self._keyboard.down.clear()
        return pygame.Event(KEYS_LOST)
