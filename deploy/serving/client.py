"""The client of `showharness serve`, which runs on the arm's machine and needs no torch."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from pydantic import BaseModel

from showharness.deploy.serving.wire import (
    MAX_BODY_BYTES,
    TOKEN_VARIABLE,
    DecideReply,
    DecideRequest,
    FullObservation,
    PromptObservation,
)
from showharness.errors import Fault, ServerOutage, one_line
from showharness.types import Decision, Observation
from showharness.vlm.manifest import Manifest


class _ManifestReply(BaseModel):
    """The reply to `GET /manifest`."""

    policy: str
    manifest: Manifest | None


class RemotePolicy:
    """A policy that gets its decisions from a server.

    Each request has its own connection, so a late reply cannot be mistaken for the next reply.
    Creating the policy sends a first request, for the server's manifest. A request raises
    `ServerOutage` if the server cannot be reached, and `Fault` if the reply is invalid.

    Args:
        timeout: The seconds that one request may take in total.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        self.timing: dict[str, float] = {}
        """The server's own timings of the last decision, in milliseconds."""
        with self._explain_errors():
            reply = _ManifestReply.model_validate_json(self._send("/manifest"))
        self.identity = reply.policy
        self.manifest = reply.manifest

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        with self._explain_errors():
            request = DecideRequest[PromptObservation | FullObservation](
                policy=self.identity,
                observations=[self._to_message(observation) for observation in batch],
            )
            content = self._send("/decide", request.model_dump_json().encode())
            reply = DecideReply.model_validate_json(content)
            self.timing = reply.timing
            return reply.to_decisions(batch, tuned=self.manifest is not None)

    def _to_message(self, observation: Observation) -> PromptObservation | FullObservation:
        if self.manifest:
            return PromptObservation.from_observation(observation, self.manifest)
        return FullObservation.from_observation(observation)

    def _send(self, route: str, body: bytes | None = None) -> bytes:
        """POST `body` to a route, or GET the route if there is no body. Return the reply's body."""
        url = urlsplit(self._url)
        deadline = time.monotonic() + self._timeout
        connection_class = HTTPSConnection if url.scheme == "https" else HTTPConnection
        headers = {"Content-Type": "application/json"}
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if not url.hostname:
            raise ValueError("the address names no host")
        with closing(connection_class(url.hostname, url.port, timeout=self._timeout)) as connection:
            connection.connect()
            with _socket_deadline(deadline, connection.sock):
                path = url.path.rstrip("/") + route
                connection.request("POST" if body else "GET", path, body, headers)
                with connection.getresponse() as response:
                    content = response.read(MAX_BODY_BYTES)
        if response.status == 401:
            raise Fault(f"The server at {self._url} needs its token. Set {TOKEN_VARIABLE} to it.")
        if response.status in (502, 503, 504):  # A proxy in front of the server cannot reach it.
            raise ConnectionError(f"it answered {response.status}")
        if response.status != 200:
            raise ValueError(_error_text(content) or f"it answered {response.status}")
        return content

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise ServerOutage(
                f"The server at {self._url} gave no answer within {self._timeout:g} s. The arm is "
                "held. If it is only slow, raise --timeout."
            ) from error
        except (OSError, HTTPException, ValueError) as error:
            error_class = Fault if isinstance(error, ValueError) else ServerOutage
            raise error_class(
                f"No usable answer from {self._url}: {one_line(error)[:300]}. The arm is held. "
                "Check that `showharness serve` is running there, and that any tunnel is open."
            ) from error


@contextmanager
def _socket_deadline(deadline: float, connection: socket.socket) -> Iterator[None]:
    """Shut the socket down at the deadline, and raise `TimeoutError` if the block ends after it.

    A socket's own timeout is not enough, because it starts again with each byte that arrives.
    """

    def shut_down() -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(deadline - time.monotonic(), shut_down)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if time.monotonic() >= deadline:
            raise TimeoutError


def _error_text(content: bytes) -> str:
    """Return the `error` field of a JSON body, or "" if it has none."""
    try:
        return str(json.loads(content)["error"])
    except (ValueError, KeyError, TypeError):
        return ""
