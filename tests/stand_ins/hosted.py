"""Stands in for a hosted model: a Chat Completions server on loopback, with scripted replies.

A test sets `server.answer`, and reads `server.requests` afterwards. To make the server fail, it
answers with a `RawReply`, which can have an error status, a malformed body or a slow delivery.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from showharness.deploy.hosted.client import _cached_client

API_KEY = "sk-stand-in-key"


@dataclass
class RawReply:
    """An HTTP reply that is sent exactly as given."""

    body: object
    """Bytes, or a value to encode as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    pause: float = 0
    """The seconds to wait before each byte of the body."""


def completion_reply(content, finish_reason="stop", **message):
    """Return a well-formed reply that costs 100 tokens. Keywords add fields to its message."""
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return RawReply({"choices": [choice], "usage": {"total_tokens": 100}})


def prompt_text(request):
    """Return the text at the start of a request's first message."""
    return request["messages"][0]["content"][0]["text"]


def reply_in_turn(*replies):
    """Return a function for `server.answer` that gives these replies, and then repeats the last."""
    remaining = list(replies)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]


class ScriptedChatServer(ThreadingHTTPServer):
    """Answers each request with `answer`, and keeps the requests and their headers in order."""

    answer: Callable
    """Takes a request, and returns the model's text, a dict to send as JSON, or a `RawReply`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ChatRequestHandler)
        self.requests = []
        self.headers = []
        self.closed = threading.Event()
        """Is set when the server stops, so that slow replies stop waiting."""


class _ChatRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        reply = self.server.answer(request)
        if not isinstance(reply, RawReply):
            reply = completion_reply(reply if isinstance(reply, str) else json.dumps(reply))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        pieces = [bytes([byte]) for byte in body] if reply.pause else [body]
        with suppress(OSError):  # the client may have stopped waiting
            for piece in pieces:
                self.server.closed.wait(reply.pause)
                self.wfile.write(piece)

    def do_CONNECT(self):
        """Act as a proxy that records a request for a tunnel, and refuses it."""
        self.server.requests.append(self.path)
        self.send_error(502)

    def log_message(self, *_):
        pass


@contextmanager
def serve_chat_api():
    """Yield a running server, with OPENAI_BASE_URL and OPENAI_API_KEY set to reach it."""
    _cached_client.cache_clear()  # an earlier server may have had the same port
    with ScriptedChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        with mock.patch.dict(os.environ, OPENAI_BASE_URL=address, OPENAI_API_KEY=API_KEY):
            try:
                yield server
            finally:
                server.closed.set()
                server.shutdown()
