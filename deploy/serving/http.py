"""A small JSON server, for the policy and for the recorder's operator API."""

import io
import json
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, cast

from showharness.errors import ShowHarnessError, require_range

LOOPBACK = "127.0.0.1"
TOKEN = "SHOWHARNESS_TOKEN"
SHORTEST_TOKEN = 16
MAX_CONNECTIONS = 32
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
Answer = tuple[int, dict[str, Any]]
Routes = Callable[[str, str, bytes], Answer]
"""From the method, the path and the body."""


def error(status: int, text: str) -> Answer:
    return status, {"error": text}


@contextmanager
def listening(routes: Routes, host: str, port: int, token: str, max_bytes: int) -> Iterator[str]:
    """Serve on threads, and give the address. Port 0 takes any that is free."""
    require_range("--port", port, 0, 65_535)
    try:
        server = _Server((host, port), routes, token, max_bytes)
    except OSError as failure:
        raise ShowHarnessError(
            f"Cannot listen on {host}, port {port}: {failure.strerror}. Choose another --port."
        ) from failure
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    daemon_threads = False  # so that closing waits for the last replies
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: tuple[str, int], routes: Routes, token: str, max_bytes: int):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes, self.token, self.max_bytes = routes, token, max_bytes
        self.places = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(address, _Handler)

    def verify_request(self, *_: object) -> bool:
        """A connection past the limit is closed at once."""
        return self.places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:  # a client that hangs up is no fault of the server
            pass
        finally:
            self.places.release()


class _WholeLines(io.BufferedReader):
    """http.server would take a connection that closes among the headers for a whole request."""

    def readline(self, size: int | None = -1) -> bytes:
        if not (line := super().readline(size)).endswith(b"\n") and len(line) != size:
            raise ConnectionAbortedError
        return line


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 3
    disable_nagle_algorithm = True
    rbufsize = 0

    def setup(self) -> None:
        super().setup()
        self.rfile = _WholeLines(cast(io.RawIOBase, self.rfile))

    def do_GET(self) -> None:
        status, reply = self._answer()
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        if status in (411, 413):
            self._linger()

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        """The terminal is the operator's."""

    def _linger(self) -> None:
        """Closing on a body that is still coming would reset the connection and lose the reply."""
        self.connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline and self.connection.recv(65_536):
            pass

    def _answer(self) -> Answer:
        server, length = self.server, self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers:
            return error(411, "Send the body whole, with a Content-Length, and not in chunks.")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= server.max_bytes):
            return error(413, f"Send a Content-Length of at most {server.max_bytes} bytes.")
        if len(body := self.rfile.read(int(length))) < int(length):
            return error(400, f"The body ended after {len(body)} of its {length} bytes.")
        given, wanted = self.headers.get("Authorization", ""), f"Bearer {server.token}"
        if server.token and not secrets.compare_digest(given.encode(), wanted.encode()):
            return error(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
        if self._is_from_another_site():
            return error(403, f"Web pages are not served. Behind a proxy, set {TOKEN}.")
        return server.routes(self.command, self.path, body)

    def _is_from_another_site(self) -> bool:
        """Any page in a browser can send requests to loopback, also under its own host name."""
        host = self.headers.get("Host", LOOPBACK).strip().lower()
        origin = self.headers.get("Origin", f"http://{host}").strip().lower()
        return origin != f"http://{host}" or not (
            self.server.token or _LOOPBACK_HOST.fullmatch(host)
        )
