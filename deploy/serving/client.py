"""A served policy, as the arm's machine sees it. It needs no torch."""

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

from showharness.deploy.serving.http import TOKEN
from showharness.deploy.serving.wire import MAX_BYTES, Reply, Request, Seen, WholeObservation
from showharness.errors import Fault, Outage, reason
from showharness.types import Decision, Observation
from showharness.vlm.manifest import Manifest


class _Offer(BaseModel):
    policy: str
    manifest: Manifest | None


class Remote:
    """Each request has a connection of its own, so no reply can be taken for a later one's."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self.timing: dict[str, float] = {}
        """The server's own, of the last decision."""
        with self._explained():
            offer = _Offer.model_validate_json(self._ask("/manifest"))
        self.identity, self.manifest = offer.policy, offer.manifest

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        with self._explained():
            observations = [
                Seen.of(seen, self.manifest) if self.manifest else WholeObservation.of(seen)
                for seen in batch
            ]
            request = Request[Seen | WholeObservation](
                policy=self.identity, observations=observations
            )
            reply = Reply.model_validate_json(self._ask("/decide", request.model_dump_json()))
            self.timing = reply.timing
            return reply.checked(batch, tuned=self.manifest is not None)

    def _ask(self, route: str, body: str | None = None) -> bytes:
        url, deadline = urlsplit(self._url), time.monotonic() + self._timeout
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get(TOKEN, "").strip():
            headers["Authorization"] = f"Bearer {token}"
        if not url.hostname:
            raise ValueError("the address names no host")
        with closing(kind(url.hostname, url.port, timeout=self._timeout)) as connection:
            connection.connect()
            with _cut_at(deadline, connection.sock):
                path = url.path.rstrip("/") + route
                connection.request("POST" if body else "GET", path, body and body.encode(), headers)
                with connection.getresponse() as response:
                    content = response.read(MAX_BYTES)
        if response.status == 401:
            raise Fault(f"The server at {self._url} wants its token. Set {TOKEN} to it.")
        if response.status in (502, 503, 504):  # from a proxy in front of it
            raise ConnectionError(f"it answered {response.status}")
        if response.status != 200:
            raise ValueError(_complaint(content) or f"it answered {response.status}")
        return content

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise Outage(
                f"The server at {self._url} gave no answer within {self._timeout:g} s. The arm is "
                "held. If it is only slow, raise --timeout."
            ) from error
        except (OSError, HTTPException, ValueError) as error:
            raise (Fault if isinstance(error, ValueError) else Outage)(
                f"No usable answer from {self._url}: {reason(error)[:300]}. The arm is held. "
                "Check that `showharness serve` runs there, and any tunnel."
            ) from error


@contextmanager
def _cut_at(deadline: float, link: socket.socket) -> Iterator[None]:
    """A socket's own timeout starts again with each byte. What ends late counts for nothing."""

    def cut() -> None:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(deadline - time.monotonic(), cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if time.monotonic() >= deadline:
            raise TimeoutError


def _complaint(content: bytes) -> str:
    try:
        return str(json.loads(content)["error"])
    except (ValueError, KeyError, TypeError):
        return ""
