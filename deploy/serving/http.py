"""A small JSON server over HTTP, used by the policy server and by the recorder's operator API."""

import asyncio
import errno
import logging
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from showharness.deploy.serving.wire import TOKEN_VARIABLE
from showharness.errors import ShowHarnessError, one_line, require_range

LOOPBACK = "127.0.0.1"
MIN_TOKEN_LENGTH = 16
"""The fewest characters in the secret that a server shares with its clients."""
MAX_REQUESTS = 32
"""The most requests that are answered at once. A request counts only when all of it has arrived."""
HEADER_TIMEOUT_S = 10
"""A connection is closed if the headers of its next request take longer than this to arrive."""
BODY_TIMEOUT_S = 60
SHUTDOWN_GRACE_S = 0.5
"""At the end, the time for finished replies to leave. A request that is still arriving is lost."""
MAX_LOG_LINE = 400
PORT_ERRORS = (errno.EADDRINUSE, errno.EACCES)
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")

JsonResponse = tuple[int, dict[str, Any]]
"""An HTTP status and a JSON body."""
Routes = Callable[[str, str, bytes], JsonResponse]
"""A function from a request's method, path and body to the response."""


def error_response(status: int, text: str) -> JsonResponse:
    """Return a response that reports an error."""
    return status, {"error": text}


@contextmanager
def serve_json(
    routes: Routes,
    host: str,
    port: int,
    token: str,
    max_bytes: int,
    pages: Mapping[str, Handler] | None = None,
    log: Callable[[str], None] = lambda _: None,
) -> Iterator[str]:
    """Serve requests on other threads until the block ends, and yield the server's URL.

    Args:
        port: 0 takes any free port.
        token: Unless it is empty, every request must carry it as a bearer token.
        max_bytes: The size of the largest request body that is accepted.
        pages: Handlers for a browser's GET requests, by path. They must check the token themselves,
            because a browser cannot add a header. They are served only to a loopback host name.
        log: Gets a line for each request that is answered or refused.
    """
    require_range("--port", port, 0, 65_535)
    is_ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as failure:
        cause = str(failure.strerror).partition(" (while")[0]
        fix = "Choose another --port." if failure.errno in PORT_ERRORS else "Check --host."
        raise ShowHarnessError(f"Cannot listen on {host}, port {port}: {cause}. {fix}") from failure
    url_host = f"[{host}]" if is_ipv6 else host  # A URL has an IPv6 address in brackets.
    server = _JsonServer(routes, token, max_bytes, pages or {}, log)
    thread = threading.Thread(target=asyncio.run, args=[server.serve(listener)], daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{url_host}:{listener.getsockname()[1]}"
        finally:
            server.stopping.set()
            thread.join()


def _log_line(request: web.Request, status: int, reply: dict[str, Any], seconds: float) -> str:
    """Describe a request. The query is left out, because it may hold a secret."""
    decisions = f"{len(reply['decisions'])} decision(s)" if "decisions" in reply else ""
    line = (
        f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {request.remote}  {request.method} "
        f"{request.path[:100]}  {status}  {1000 * seconds:.0f} ms  {reply.get('error', decisions)}"
    )
    return "".join(filter(str.isprintable, line)).rstrip()[:MAX_LOG_LINE]


class _JsonServer:
    """Receives requests on an event loop, where a slow client holds up nobody.

    The routes may block, so they run on other threads.
    """

    def __init__(
        self,
        routes: Routes,
        token: str,
        max_bytes: int,
        pages: Mapping[str, Handler],
        log: Callable[[str], None],
    ) -> None:
        self._log = log
        self._pages = pages
        self._routes = routes
        self._token = token
        self._max_bytes = max_bytes
        self._threads = ThreadPoolExecutor(MAX_REQUESTS)
        self._running = 0
        self.stopping = threading.Event()

    async def serve(self, listener: socket.socket) -> None:
        """Serve until `stopping` is set, and then answer the requests that are under way."""
        application = web.Application(client_max_size=self._max_bytes)
        application.router.add_route("*", "/{path:.*}", self._handle)
        silent = logging.Logger("silent", logging.CRITICAL)  # keeps the operator's terminal clear
        runner = web.AppRunner(
            application,
            logger=silent,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=HEADER_TIMEOUT_S,
            shutdown_timeout=SHUTDOWN_GRACE_S,
        )
        await runner.setup()
        await web.SockSite(runner, listener).start()
        while self._running or not self.stopping.is_set():
            await asyncio.sleep(0.1)
        await runner.cleanup()
        self._threads.shutdown()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.method == "GET" and request.path in self._pages:
            is_loopback = _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "").strip().lower())
            if not is_loopback or self._is_from_another_site(request):
                raise web.HTTPForbidden(text="Open this page at 127.0.0.1, through `ssh -L`.")
            return await self._pages[request.path](request)
        started = time.monotonic()
        status, reply = self._refusal(request) or await self._answer(request)
        with suppress(OSError):  # a closed terminal must not stop the server
            self._log(_log_line(request, status, reply, time.monotonic() - started))
        response = web.json_response(reply, status=status)
        if status != 200:
            response.force_close()  # some of the body may not have been read
        return response

    def _refusal(self, request: web.Request) -> JsonResponse | None:
        """Check the token, the origin and the size, before any of the body is read."""
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if self._token and not secrets.compare_digest(given, f"Bearer {self._token}".encode()):
            return error_response(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
        if self._is_from_another_site(request):
            return error_response(
                403, f"Web pages are not served. Behind a proxy, set {TOKEN_VARIABLE}."
            )
        if "Transfer-Encoding" in request.headers:
            return error_response(
                411, "Send the body whole, with a Content-Length, and not in chunks."
            )
        if (request.content_length or 0) > self._max_bytes:
            return error_response(413, f"Send a Content-Length of at most {self._max_bytes} bytes.")
        return None

    async def _answer(self, request: web.Request) -> JsonResponse:
        try:
            body = await asyncio.wait_for(request.read(), BODY_TIMEOUT_S)
        except TimeoutError:
            return error_response(408, f"Send the whole body within {BODY_TIMEOUT_S} s.")
        if self.stopping.is_set():
            return error_response(503, "The server is stopping.")
        if self._running >= MAX_REQUESTS:
            return error_response(503, f"The server is busy with {MAX_REQUESTS} requests.")
        self._running += 1
        try:
            job = self._threads.submit(self._routes, request.method, request.raw_path, body)
            return await asyncio.wrap_future(job)
        except Exception as error:  # a fault of ours, which the client should hear about
            return error_response(500, f"The server failed: {one_line(error)}.")
        finally:
            self._running -= 1

    def _is_from_another_site(self, request: web.Request) -> bool:
        """Return whether the request may come from a web page. Any page can reach 127.0.0.1."""
        host = request.headers.get("Host", LOOPBACK).strip().lower()
        origin = request.headers.get("Origin", f"http://{host}").strip().lower()
        if origin != f"http://{host}":
            return True
        # A site can point its own name at loopback (DNS rebinding), so that the two headers agree.
        # Another host name is therefore allowed only when a token protects the server.
        return not (self._token or _LOOPBACK_HOST.fullmatch(host))
