"""A scripted Chat Completions server on loopback."""

import json
import os
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from showharness.deploy.hosted.client import _cached_client

KEY = "sk-stand-in-key"


@dataclass
class Raw:
    """A reply as it is sent. `pause` is before each byte of it."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    pause: float = 0


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Raw({"choices": [choice], "usage": {"total_tokens": 100}})


def text_of(request):
    return request["messages"][0]["content"][0]["text"]


def in_turn(*replies):
    """The last is repeated."""
    left = list(replies)
    return lambda request: left.pop(0) if left[1:] else left[0]


class Server(ThreadingHTTPServer):
    answer: Callable
    """From a request to text, to a dict for JSON text, or to `Raw`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.headers, self.closed = [], [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        if not isinstance(reply := self.server.answer(request), Raw):
            reply = completion(reply if isinstance(reply, str) else json.dumps(reply))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for piece in [bytes([byte]) for byte in body] if reply.pause else [body]:
                self.server.closed.wait(reply.pause)
                self.wfile.write(piece)

    def do_CONNECT(self):
        """As a proxy that is asked for a tunnel, and has no way out."""
        self.server.requests.append(self.path)
        self.send_error(502)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    _cached_client.cache_clear()  # an earlier server may have had the same port
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        with mock.patch.dict(os.environ, OPENAI_BASE_URL=address, OPENAI_API_KEY=KEY):
            try:
                yield server
            finally:
                server.closed.set()
                server.shutdown()
