"""Serves the recorder's page, checks the token, and lets one page drive at a time."""

import asyncio
import secrets
from contextlib import suppress
from importlib.resources import files

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from showharness.errors import one_line
from showharness.gumi.keys import KeyMap
from showharness.gumi.page.connection import TICK_S, PageConnection
from showharness.gumi.page.messages import PAGE_MESSAGE
from showharness.gumi.rig_thread import RigThread
from showharness.progress import print_status

STATIC_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/draw.js": ("draw.js", "text/javascript"),
    "/keys.js": ("keys.js", "text/javascript"),
    "/link.js": ("link.js", "text/javascript"),
}
"""They hold no secret, so they need no token."""
MAX_PAGES = 8
MAX_MESSAGE_BYTES = 16_384
TOKEN_TIMEOUT_S = 10
PING_INTERVAL_S = 20
"""The server pings a silent page, to free the place of one whose link has dropped."""
WRONG_TOKEN, TOO_MANY_PAGES, RECORDER_ENDED = 4401, 4429, 4000
"""The codes with which the server closes a WebSocket. `link.js` explains them to the operator."""


class PageServer:
    """Answers a browser's requests. Only the server's event loop uses it."""

    def __init__(self, rig_thread: RigThread, keys: KeyMap, token: str) -> None:
        self._rig_thread = rig_thread
        self._keys = keys
        self._token = token
        self._pages: list[PageConnection] = []

    def handlers(self) -> dict[str, Handler]:
        """Return the handler of each path."""
        return {**dict.fromkeys(STATIC_FILES, _serve_file), "/page": self._serve_socket}

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            max_msg_size=MAX_MESSAGE_BYTES, heartbeat=PING_INTERVAL_S, compress=False
        )
        await socket.prepare(request)
        if not await self._has_token(socket):
            await socket.close(code=WRONG_TOKEN)
        elif len(self._pages) >= MAX_PAGES:
            await socket.close(code=TOO_MANY_PAGES)
        else:
            await self._serve_page(socket, PageConnection(self._rig_thread, self._keys))
        return socket

    async def _has_token(self, socket: web.WebSocketResponse) -> bool:
        """Check the first message, which must be the token."""
        with suppress(TimeoutError, TypeError):  # TypeError means a message that is not text
            given = await socket.receive_str(timeout=TOKEN_TIMEOUT_S)
            return secrets.compare_digest(given.encode(), self._token.encode())
        return False

    async def _serve_page(self, socket: web.WebSocketResponse, page: PageConnection) -> None:
        self._pages.append(page)
        jobs = self._receive(socket, page), page.send_updates(socket), self._tick(page)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._pages.remove(page)
            self._rig_thread.sharp_pictures.wanted_heights.pop(page, None)
            if page.is_driving:
                page.leave()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        error = done.pop().exception()
        if isinstance(error, Exception) and not isinstance(error, ConnectionError):
            print_status(f"A page was disconnected by an error: {one_line(error)}.")
        await socket.close(code=RECORDER_ENDED if self._rig_thread.is_ending else WSCloseCode.OK)

    async def _receive(self, socket: web.WebSocketResponse, page: PageConnection) -> None:
        """Pass on the page's messages, until it closes or sends something that is not valid."""
        with suppress(ValidationError):
            async for message in socket:
                self._update_driver(page)  # first, in case the page has been silent until now
                page.receive(PAGE_MESSAGE.validate_json(message.data))
                self._update_driver(page)

    async def _tick(self, page: PageConnection) -> None:
        while not self._rig_thread.is_ending:
            self._update_driver(page)
            if page.is_driving:
                self._rig_thread.report_watching()
                page.controller.tick()
            await asyncio.sleep(TICK_S)

    def _update_driver(self, page: PageConnection) -> None:
        """A page drives from when no other does, until it is away."""
        if page.is_driving and not page.is_present:
            page.leave()
        elif page.is_present and not any(other.is_driving for other in self._pages):
            page.is_driving = True


async def _serve_file(request: web.Request) -> web.Response:
    name, content_type = STATIC_FILES[request.path]
    policy = (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        f"connect-src ws://{request.host}; frame-ancestors 'none'"
    )
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    text = (files("showharness.gumi.page") / "static" / name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=content_type, headers=headers)
