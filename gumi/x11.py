"""Asks the X server what SDL does not pass on: when a key was pressed, and whether it is down.

SDL is the library under pygame. The numbers and the structures here come from the C headers of
Xlib, the X server's client library. A *keycode* is X's number for a key.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_long, c_ubyte, c_uint, c_ulong, c_void_p
from typing import Any

import pygame

XLIB = "libX11.so.6"
"""SDL has loaded this library already."""

# Types of event.
KEY_PRESS = 2
KEY_RELEASE = 3
BUTTON_PRESS = 4
BUTTON_RELEASE = 5
FOCUS_IN = 9
FOCUS_OUT = 10
KEYMAP_NOTIFY = 11

GRAB_MODE = 1
"""The mode of a `FOCUS_OUT` when another program takes all keys, for example an open menu."""
END_KEYSYMS = (0xFF57, 0xFF9C)
"""X's symbols for the End key and for the keypad's End key."""
_PROPERTY_CHANGE_MASK = 1 << 22
_WM_NAME_ATOM = 39
_STRING_ATOM = 31


def _event_structure(**fields: Any) -> type[ctypes.Structure]:
    """Return a structure with the fields that begin every X event, followed by `fields`."""
    head = {"type": c_int, "serial": c_ulong, "sent": c_int, "display": c_void_p, "window": c_ulong}
    return type("XEvent", (ctypes.Structure,), {"_fields_": list((head | fields).items())})


InputEvent = _event_structure(
    root=c_ulong, child=c_ulong, time=c_ulong, position=c_int * 4, state=c_uint, code=c_uint
)
"""The event of a key or of a mouse button."""
FocusEvent = _event_structure(mode=c_int)
KeymapEvent = _event_structure(bits=c_ubyte * 32)
"""Lists the keys that are already down when a window gets the keyboard."""
_PropertyEvent = _event_structure(atom=c_ulong, time=c_ulong, padding=c_long * 24)
"""Xlib writes into this structure, so it is padded to the size of the largest event."""


def decode_keycodes(bits: bytes) -> set[int]:
    """Return the keycodes that are set in X's bitmap of 256 keys. The first 8 are never used."""
    return {code for code in range(8, 256) if bits[code // 8] & (1 << (code % 8))}


class XConnection:
    """A second connection to the X server, in addition to SDL's.

    Each query waits for the reply.
    """

    def __init__(self) -> None:
        xlib = ctypes.CDLL(XLIB)
        xlib.XOpenDisplay.restype = c_void_p
        xlib.XDefaultRootWindow.restype = c_ulong
        xlib.XCreateSimpleWindow.restype = c_ulong
        xlib.XKeysymToKeycode.restype = c_ubyte
        display = c_void_p(xlib.XOpenDisplay(None))
        if not display:
            raise ConnectionError("The X server refused a second connection")
        self._xlib = xlib
        self._display = display

        # A window of one pixel that is never shown. `time_ms` needs it. The five numbers are its x,
        # y, width, height and border width.
        root = c_ulong(xlib.XDefaultRootWindow(display))
        black = c_ulong(0)
        self._window = c_ulong(xlib.XCreateSimpleWindow(display, root, 0, 0, 1, 1, 0, black, black))
        xlib.XSelectInput(display, self._window, c_long(_PROPERTY_CHANGE_MASK))
        self.end_keycodes = {
            xlib.XKeysymToKeycode(display, c_ulong(keysym)) for keysym in END_KEYSYMS
        }

    def keycodes_down(self) -> set[int]:
        """Return the keys that are down at this moment, whichever program has the keyboard."""
        bits = ctypes.create_string_buffer(32)
        self._xlib.XQueryKeymap(self._display, bits)
        return decode_keycodes(bits.raw)

    def time_ms(self) -> int:
        """Return the time on the server's clock, which is the clock of its events."""
        # X gives the time only inside an event, so cause an event by setting our window's name.
        name, string = c_ulong(_WM_NAME_ATOM), c_ulong(_STRING_ATOM)
        # The last four arguments are: 8 bits per item, the mode "replace", the data, its length.
        self._xlib.XChangeProperty(
            self._display, self._window, name, string, 8, 0, c_char_p(b""), 0
        )
        event = _PropertyEvent()
        self._xlib.XWindowEvent(
            self._display, self._window, c_long(_PROPERTY_CHANGE_MASK), ctypes.byref(event)
        )
        return int(event.time)

    def close(self) -> None:
        self._xlib.XCloseDisplay(self._display)


@contextmanager
def connect_to_x_server(on_loss: Callable[[], None]) -> Iterator[XConnection | None]:
    """Yield a connection to the X server, or None if the display is not X11.

    It also makes pygame send a `SYSWMEVENT`, with the raw X event, before each of its own events.

    Args:
        on_loss: Is called if the server is lost. Xlib ends the process when it returns.
    """
    if pygame.display.get_driver() != "x11":
        yield None
        return
    # None allows all event types. Allowing only SYSWMEVENT by name has no effect in pygame 2.5.
    pygame.event.set_allowed(None)
    connection = XConnection()
    handler = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: on_loss())
    set_handler = ctypes.CDLL(XLIB).XSetIOErrorHandler
    set_handler(handler)
    try:
        yield connection
    finally:
        connection.close()
        set_handler(None)
