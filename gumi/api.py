"""The operator API: JSON over HTTP, on loopback, behind a token."""

import json
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import ValidationError

from showharness.data.journal import StorageError
from showharness.errors import ShowHarnessError, reason, require_range
from showharness.gumi.operations import OPERATIONS, Reply, Step, Undo, observation
from showharness.gumi.worker import Worker

HOST = "127.0.0.1"
MAX_BODY_BYTES = 16_384
Answer = tuple[HTTPStatus, Reply]


@contextmanager
def listen(worker: Worker, port: int, token: str) -> Iterator[str]:
    """Serve on a thread, and give the address. Port 0 takes any that is free."""
    require_range("--port", port, 0, 65_535)
    try:
        server = _Server(port, worker, token)
    except OSError as error:
        raise ShowHarnessError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    daemon_threads = False  # so that closing waits for the last replies

    def __init__(self, port: int, worker: Worker, token: str) -> None:
        super().__init__((HOST, port), _Handler)
        self.worker, self.credentials = worker, f"Bearer {token}".encode()

    def handle_error(self, *_: object) -> None:
        """A client that hangs up is no fault of the recording."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 3

    def do_GET(self) -> None:
        status, reply = self._answer()
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        """The terminal is the operator's."""

    def _answer(self) -> Answer:
        if "Transfer-Encoding" in self.headers:
            return _error(411, "Send the body whole, with a Content-Length, and not in chunks.")
        length = self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_BODY_BYTES):
            return _error(413, f"Send a Content-Length of at most {MAX_BODY_BYTES} bytes.")
        body = self.rfile.read(int(length))
        given = self.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, self.server.credentials):
            return _error(401, "Send the recorder's token as `Authorization: Bearer TOKEN`.")
        if (self.command, self.path) == ("GET", "/observation"):
            return HTTPStatus.OK, observation(self.server.worker.status)
        if self.command != "POST" or self.path not in OPERATIONS:
            return _error(404, f"Use GET /observation, or POST {', '.join(OPERATIONS)}.")
        return self._operate(body)

    def _operate(self, body: bytes) -> Answer:
        try:
            operation = OPERATIONS[self.path].model_validate_json(body or b"{}")
        except ValidationError as error:
            return _error(400, reason(error))
        worker = self.server.worker
        future = worker.ask(operation.apply, moves=isinstance(operation, Step | Undo))
        while not wait([future], timeout=0.2).done:
            if worker.stopped.is_set() and not future.done():
                return _error(503, "The recorder has stopped.")
        if error_ := future.exception():
            return _error(507 if isinstance(error_, StorageError) else 409, str(error_))
        return HTTPStatus.OK, future.result() | observation(worker.status)


def _error(status: int, text: str) -> Answer:
    return HTTPStatus(status), {"error": text}
