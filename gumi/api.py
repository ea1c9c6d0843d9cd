"""The operator API: JSON over HTTP, on loopback, behind a token."""

import os
import secrets
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial

from pydantic import ValidationError

from showharness.data.journal import StorageError
from showharness.deploy.serving.http import (
    LOOPBACK,
    SHORTEST_TOKEN,
    TOKEN,
    Answer,
    error,
    listening,
)
from showharness.errors import ShowHarnessError, reason
from showharness.gumi.operations import OPERATIONS, Step, Undo, observation
from showharness.gumi.worker import Worker

MAX_BODY_BYTES = 16_384
OPERATOR_TOKEN = "SHOWHARNESS_OPERATOR_TOKEN"


def operator_token() -> str:
    """It moves the arm, so it is never the token that a policy's server is sent."""
    token = os.environ.get(OPERATOR_TOKEN, "").strip() or secrets.token_urlsafe(24)
    if len(token) < SHORTEST_TOKEN or token == os.environ.get(TOKEN, "").strip():
        raise ShowHarnessError(
            f"{OPERATOR_TOKEN} must have at least {SHORTEST_TOKEN} characters, and differ from "
            f"{TOKEN}. Set another, or unset it to get a random one."
        )
    return token


@contextmanager
def listen(worker: Worker, port: int, token: str) -> Iterator[str]:
    serving = listening(partial(_answer, worker), LOOPBACK, port, token, MAX_BODY_BYTES)
    with serving as address, worker.stopping_at_exit():
        yield address


def _answer(worker: Worker, method: str, path: str, body: bytes) -> Answer:
    if (method, path) == ("GET", "/observation"):
        return 200, observation(worker.status)
    if method != "POST" or path not in OPERATIONS:
        return error(404, f"Use GET /observation, or POST {', '.join(OPERATIONS)}.")
    try:
        operation = OPERATIONS[path].model_validate_json(body or b"{}")
    except ValidationError as mistake:
        return error(400, reason(mistake))
    future = worker.ask(operation.apply, moves=isinstance(operation, Step | Undo))
    while not wait([future], timeout=0.2).done:
        if worker.stopped.is_set() and not future.done():
            return error(503, "The recorder has stopped.")
    if failure := future.exception():
        return error(507 if isinstance(failure, StorageError) else 409, str(failure))
    return 200, future.result() | observation(worker.status)
