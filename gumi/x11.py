"""What the X server knows about keys, and SDL does not pass on."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_long, c_ubyte, c_uint, c_ulong, c_void_p
from typing import Any

import pygame

KEY_PRESS, KEY_RELEASE, BUTTON_PRESS, BUTTON_RELEASE = 2, 3, 4, 5
FOCUS_IN, FOCUS_OUT, KEYMAP = 9, 10, 11
GRAB = 1
"""The mode of a `FOCUS_OUT` when another program takes all keys, as an open menu does."""
END_KEYSYMS = (0xFF57, 0xFF9C)
"""End, and the keypad's End."""
_PROPERTY_CHANGES, _WM_NAME, _STRING = 1 << 22, 39, 31


def _event(**fields: Any) -> type[ctypes.Structure]:
    """One of Xlib's event structures, as far as it is needed."""
    head = {"type": c_int, "serial": c_ulong, "sent": c_int, "display": c_void_p, "window": c_ulong}
    return type("Event", (ctypes.Structure,), {"_fields_": [*(head | fields).items()]})


Input = _event(root=c_ulong, child=c_ulong, time=c_ulong, at=c_int * 4, state=c_uint, code=c_uint)
Focus = _event(mode=c_int)
Keymap = _event(bits=c_ubyte * 32)
_Property = _event(atom=c_ulong, time=c_ulong, unused=c_long * 24)


def keycodes(bits: bytes) -> set[int]:
    return {code for code in range(8, 256) if bits[code // 8] >> code % 8 & 1}


class Server:
    """A connection of its own to the window's display. Each method waits for a reply."""

    def __init__(self) -> None:
        self._xlib = xlib = ctypes.CDLL("libX11.so.6")  # which SDL has loaded already
        xlib.XOpenDisplay.restype = c_void_p
        xlib.XDefaultRootWindow.restype = xlib.XCreateSimpleWindow.restype = c_ulong
        xlib.XKeysymToKeycode.restype = c_ubyte
        self._display = display = c_void_p(xlib.XOpenDisplay(None))
        if not display:
            raise ConnectionError("The X server refused a second connection")
        root, black = c_ulong(xlib.XDefaultRootWindow(display)), c_ulong(0)
        self._unseen = c_ulong(xlib.XCreateSimpleWindow(display, root, 0, 0, 1, 1, 0, black, black))
        xlib.XSelectInput(display, self._unseen, c_long(_PROPERTY_CHANGES))
        self.end_keys = {xlib.XKeysymToKeycode(display, c_ulong(sym)) for sym in END_KEYSYMS}

    def down(self) -> set[int]:
        """The keycodes that are down now, whichever program gets them."""
        self._xlib.XQueryKeymap(self._display, bits := ctypes.create_string_buffer(32))
        return keycodes(bits.raw)

    def milliseconds(self) -> int:
        """The clock that stamps events. X tells it only in an event, so this causes one."""
        here, event = (self._display, self._unseen), _Property()
        self._xlib.XChangeProperty(
            *here, c_ulong(_WM_NAME), c_ulong(_STRING), 8, 0, c_char_p(b""), 0
        )
        self._xlib.XWindowEvent(*here, c_long(_PROPERTY_CHANGES), ctypes.byref(event))
        return int(event.time)

    def close(self) -> None:
        self._xlib.XCloseDisplay(self._display)


@contextmanager
def x_server() -> Iterator[Server | None]:
    """On X11, each of the window's events now follows a `SYSWMEVENT` with the X event behind it."""
    if pygame.display.get_driver() != "x11":
        yield None
        return
    pygame.event.set_allowed(None)  # allowing SYSWMEVENT by name has no effect in pygame 2.5
    server = Server()
    try:
        yield server
    finally:
        server.close()
