"""Reads the window's events, and works out which key presses may move the arm.

A step needs a new press by the operator, or a key that is down at this moment. The events of SDL,
the library under pygame, are not enough to know this. VNC (a remote desktop) repeats a held key as
pairs of release and press, a key can be pressed in another window, and a release is lost while
another program has the keyboard. On X11, the X server supplies the missing facts.

A *scancode* is SDL's number for a key, and a *keycode* is X's number for it. During a *grab*,
another program takes all keys. All times are in seconds, from `time.monotonic`.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import pygame

from showharness.gumi import x11
from showharness.gumi.display import wait_for_events
from showharness.gumi.key_timing import MAX_KEY_DELAY_S
from showharness.gumi.keys import SHIFT_KEYS
from showharness.gumi.widgets import ScreenKeyboard

REPEAT_GAP_S = 0.03
"""A press this soon after the same key's release is a repeat. A person cannot press that fast."""
LONG_PRESS_S = 0.2
"""A key that has been down for longer than this may be repeating."""
LONG_PRESS_REPEAT_GAP_S = 0.12
"""Replaces `REPEAT_GAP_S` after a long press, because a network can delay the repeated press."""
KEYBOARD_LOST = pygame.event.custom_type()
"""The event type that means that all later keys go to another program."""
END_KEY_DURING_GRAB = pygame.event.custom_type()
"""The event type that means that End, the stop key, is down during a grab."""


@dataclass(frozen=True)
class _EventTime:
    """The period in which an event happened. Only X11 gives an exact time."""

    earliest: float
    latest: float
    keycode: int | None = None
    """X's code for the key. It is 0 for a mouse click, and None if X reported no such event."""


@dataclass(frozen=True)
class _PendingRelease:
    """A `KEYUP` that is not passed on yet.

    If the same key is pressed within `gap_s`, the release and the press were only an automatic
    repeat.
    """

    event: pygame.Event
    happened_at: float
    read_at: float
    gap_s: float


class KeyEventReader:
    """Reads pygame's events, and adds attributes to the key events.

    - `happened_at` is the earliest time at which the event can have happened.
    - `late` is True if the window was stalled, so that the operator could not see the key's effect.
    - `fresh`, on a `KEYDOWN`, is True for a new press by the operator. It is False if the press
      only repeats a held key, was made in another window, or arrived just as the window got the
      focus.
    """

    def __init__(self, keyboard: ScreenKeyboard, x_server: x11.XConnection | None) -> None:
        self._keyboard = keyboard
        self._x_server = x_server
        self._press_times: dict[int, _EventTime] = {}
        """When each key that is down was pressed, by scancode."""
        self._pending_releases: dict[int, _PendingRelease] = {}
        """The releases that are not passed on yet, by scancode."""
        self._keycodes_pressed_elsewhere: set[int] = set()
        """The keys that were already down when the window got the keyboard."""
        self._polled_at = time.monotonic()
        self._focused_at = -math.inf
        self._unfocused = False
        """Whether the window has lost the focus. X may still send keys, if the pointer is on it."""
        self._grabbed = False
        """Whether another program, such as an open menu, takes all keys."""

    def is_down(self, code: int) -> bool:
        """Return whether the key with this scancode is down. On X11, ask the server too."""
        if code not in self._press_times or code in self._pending_releases:
            return False
        keycode = self._press_times[code].keycode
        if self._x_server and keycode:
            return keycode in self._x_server.keycodes_down()
        return True

    def poll(self, timeout_ms: int) -> list[pygame.Event]:
        """Return the new events. If no event is waiting, wait up to `timeout_ms` for one."""
        previous_poll = self._polled_at
        self._polled_at = time.monotonic()
        events = list(self._interpret(wait_for_events(timeout_ms), previous_poll))
        for code, release in list(self._pending_releases.items()):
            if self._polled_at >= release.read_at + release.gap_s:
                events.append(self._confirm_release(code))

        # One late press shows that the window was stalled, so all keys of this poll are late.
        cutoff = time.monotonic() - MAX_KEY_DELAY_S
        presses = [event for event in events if event.type == pygame.KEYDOWN]
        stalled = any(press.happened_at < cutoff for press in presses)
        for event in events:
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                event.late = stalled or event.happened_at < cutoff

        # During a grab no key event reaches the window, but the stop key must still work.
        x_server = self._x_server
        if x_server and self._grabbed and x_server.end_keycodes & x_server.keycodes_down():
            events.append(pygame.Event(END_KEY_DURING_GRAB))
        return events

    def _interpret(
        self, events: list[pygame.Event], previous_poll: float
    ) -> Iterator[pygame.Event]:
        """Yield the events to pass on.

        On X11, each of pygame's events comes after a `SYSWMEVENT`, which holds the raw X event and
        its time.
        """
        server_ms = self._x_server.time_ms() if self._x_server and events else 0
        now = time.monotonic()
        since_previous_poll = _EventTime(previous_poll, now)
        event_time = since_previous_poll
        for event in map(self._keyboard.translate, events):
            if event.type == pygame.SYSWMEVENT:
                x_event = x11.InputEvent.from_buffer_copy(event.event)
                event_time = since_previous_poll
                if x11.KEY_PRESS <= x_event.type <= x11.BUTTON_RELEASE:
                    age_ms = (server_ms - x_event.time) % 2**32  # X's clock has 32 bits
                    happened_at = now - age_ms / 1000
                    keycode = x_event.code if x_event.type <= x11.KEY_RELEASE else 0
                    event_time = _EventTime(happened_at, happened_at, keycode)
                yield from self._on_x_event(x_event.type, event.event, event_time)
            elif event.type == pygame.KEYDOWN:
                yield from self._on_press(event, event_time)
            elif event.type == pygame.KEYUP:
                self._hold_back_release(event, event_time, now)
            elif event.type == pygame.WINDOWFOCUSLOST:
                self._unfocused = True
                yield self._lose_keyboard()
            else:
                if event.type == pygame.WINDOWFOCUSGAINED:
                    self._unfocused = False
                    self._focused_at = now
                yield event

    def _on_x_event(self, kind: int, raw: bytes, event_time: _EventTime) -> Iterator[pygame.Event]:
        """Track what SDL hides: a grab, and the keys that were pressed in another window.

        When a key that was pressed in another window repeats, SDL reports a new press.
        """
        if kind in (x11.FOCUS_IN, x11.FOCUS_OUT):
            mode = x11.FocusEvent.from_buffer_copy(raw).mode
            self._grabbed = kind == x11.FOCUS_OUT and mode == x11.GRAB_MODE
        if kind == x11.FOCUS_OUT:
            yield self._lose_keyboard()
        elif kind == x11.KEYMAP_NOTIFY:
            bits = bytes(x11.KeymapEvent.from_buffer_copy(raw).bits)
            self._keycodes_pressed_elsewhere = x11.decode_keycodes(bits)
        elif kind == x11.KEY_RELEASE:
            self._keycodes_pressed_elsewhere -= {event_time.keycode}

    def _on_press(self, event: pygame.Event, event_time: _EventTime) -> Iterator[pygame.Event]:
        """Yield the press.

        If the same key has a pending release that was not part of a repeat, yield that release
        first.
        """
        code = event.scancode
        is_repeat = False
        release = self._pending_releases.get(code)
        if release:
            is_repeat = event_time.earliest - release.happened_at < release.gap_s
            if is_repeat:
                del self._pending_releases[code]
            else:
                yield self._confirm_release(code)

        # When SDL finds that a Shift key is down, it reports a press although X sent no event.
        is_invented = self._x_server and code in SHIFT_KEYS and event_time.keycode is None
        came_with_focus = (
            not event_time.keycode and event_time.earliest < self._focused_at + REPEAT_GAP_S
        )
        made_elsewhere = self._unfocused or event_time.keycode in self._keycodes_pressed_elsewhere
        event.fresh = not (is_repeat or is_invented or came_with_focus or made_elsewhere)
        event.happened_at = event_time.earliest
        if not is_repeat:
            self._press_times[code] = event_time
        yield event

    def _hold_back_release(self, event: pygame.Event, event_time: _EventTime, now: float) -> None:
        press_time = self._press_times.get(event.scancode, event_time)
        was_long_press = event_time.latest - press_time.earliest > LONG_PRESS_S
        gap_s = LONG_PRESS_REPEAT_GAP_S if was_long_press else REPEAT_GAP_S
        event.happened_at = event_time.earliest
        release = _PendingRelease(event, happened_at=event_time.latest, read_at=now, gap_s=gap_s)
        self._pending_releases[event.scancode] = release

    def _confirm_release(self, code: int) -> pygame.Event:
        """Mark the key as up, and return its `KEYUP` event."""
        self._press_times.pop(code, None)
        return self._pending_releases.pop(code).event

    def _lose_keyboard(self) -> pygame.Event:
        """Mark all keys as up, because their releases will go to another program."""
        self._press_times.clear()
        self._keyboard.pressed.clear()
        return pygame.Event(KEYBOARD_LOST)
