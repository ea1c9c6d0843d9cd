"""A small JSON server over HTTP, used by the policy server and by the recorder's operator API."""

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
TOKEN_VARIABLE = "SHOWHARNESS_TOKEN"
"""The environment variable that holds the secret which a server shares with its clients."""
MIN_TOKEN_LENGTH = 16
"""The fewest characters in that secret."""
MAX_CONNECTIONS = 32
"""The most connections that are served at once. Each takes a thread."""
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")

JsonResponse = tuple[int, dict[str, Any]]
"""An HTTP status and a JSON body."""
Routes = Callable[[str, str, bytes], JsonResponse]
"""A function from a request's method, path and body to the response."""


def error_response(status: int, text: str) -> JsonResponse:
    """Return a response that reports an error."""
    return status, {"error": text}


@contextmanager
def serve_json(routes: Routes, host: str, port: int, token: str, max_bytes: int) -> Iterator[str]:
    """Serve requests on other threads until the block ends, and yield the server's URL.

    Args:
        port: 0 takes any free port.
        token: Unless it is empty, every request must carry it as a bearer token.
        max_bytes: The size of the largest request body that is accepted.
    """
    require_range("--port", port, 0, 65_535)
    try:
        server = _JsonServer((host, port), routes, token, max_bytes)
    except OSError as failure:
        raise ShowHarnessError(
            f"Cannot listen on {host}, port {port}: {failure.strerror}. Choose another --port."
        ) from failure
    url_host = f"[{host}]" if ":" in host else host  # A URL has an IPv6 address in brackets.
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{url_host}:{server.server_address[1]}"
        finally:
            server.shutdown()


class _JsonServer(ThreadingHTTPServer):
    daemon_threads = False  # Closing the server then waits for the last replies.
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: tuple[str, int], routes: Routes, token: str, max_bytes: int):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes = routes
        self.token = token
        self.max_bytes = max_bytes
        self._free_slots = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(address, _JsonRequestHandler)

    def verify_request(self, *_: object) -> bool:
        """Take a slot for a new connection. If none is free, the connection is closed at once."""
        return self._free_slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:  # The client hung up, which is not an error of the server.
            pass
        finally:
            self._free_slots.release()


class _WholeLineReader(io.BufferedReader):
    """Raises an error if the connection closes before a line ends.

    Otherwise `http.server` would treat a request that is cut off in its headers as complete.
    """

    def readline(self, size: int | None = -1) -> bytes:
        line = super().readline(size)
        if not line.endswith(b"\n") and len(line) != size:
            raise ConnectionAbortedError
        return line


class _JsonRequestHandler(BaseHTTPRequestHandler):
    server: _JsonServer
    timeout = 3  # The seconds after which a client that sends nothing is disconnected.
    disable_nagle_algorithm = True  # Send small replies without delay.
    rbufsize = 0  # `setup` adds its own buffer.

    def setup(self) -> None:
        super().setup()
        self.rfile = _WholeLineReader(cast(io.RawIOBase, self.rfile))

    def do_GET(self) -> None:
        status, reply = self._respond()
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        if status in (411, 413):  # With these statuses, the request's body has not been read.
            self._discard_body()

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        """Log nothing, to keep the terminal clear for the operator."""

    def _discard_body(self) -> None:
        """Read what still arrives. Closing first would reset the connection and lose the reply."""
        self.connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline and self.connection.recv(65_536):
            pass

    def _respond(self) -> JsonResponse:
        """Check the request's size, token and origin, and then pass it to the routes."""
        max_bytes = self.server.max_bytes
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers:
            return error_response(
                411, "Send the body whole, with a Content-Length, and not in chunks."
            )
        # The digits are counted first, because `int` raises an error for a very long number.
        if not (length.isdecimal() and len(length) < 10 and int(length) <= max_bytes):
            return error_response(413, f"Send a Content-Length of at most {max_bytes} bytes.")
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            return error_response(400, f"The body ended after {len(body)} of its {length} bytes.")
        if self.server.token and not self._has_token():
            return error_response(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
        if self._is_from_another_site():
            return error_response(
                403, f"Web pages are not served. Behind a proxy, set {TOKEN_VARIABLE}."
            )
        return self.server.routes(self.command, self.path, body)

    def _has_token(self) -> bool:
        given = self.headers.get("Authorization", "")
        return secrets.compare_digest(given.encode(), f"Bearer {self.server.token}".encode())

    def _is_from_another_site(self) -> bool:
        """Return whether the request may come from a web page. Any page can reach 127.0.0.1."""
        host = self.headers.get("Host", LOOPBACK).strip().lower()
        origin = self.headers.get("Origin", f"http://{host}").strip().lower()
        if origin != f"http://{host}":
            return True
        # A site can point its own name at loopback (DNS rebinding), so that the two headers agree.
        # Another host name is therefore allowed only when a token protects the server.
        return not (self.server.token or _LOOPBACK_HOST.fullmatch(host))
